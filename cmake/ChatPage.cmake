# Makes the chat page one document, and a header that holds it as a string.

set(page ${PROJECT_SOURCE_DIR}/src/server/page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${page}/page.html ${page}/page.css ${page}/markdown.js ${page}/chat.js)

# The policy lets nothing run but these exact texts, which it names by their digests in base64.
function(inferrel_policy_digest result text)
  set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  string(APPEND hex 00)
  set(encoded "")
  foreach(at RANGE 0 63 3)
    string(SUBSTRING ${hex} ${at} 3 group)
    foreach(shift 6 0)
      math(EXPR index "(0x${group} >> ${shift}) & 63")
      string(SUBSTRING ${digits} ${index} 1 digit)
      string(APPEND encoded ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

file(READ ${page}/page.css STYLE)
file(READ ${page}/markdown.js markdown)
file(READ ${page}/chat.js chat)
set(SCRIPT "${markdown}${chat}")
inferrel_policy_digest(STYLE_DIGEST "${STYLE}")
inferrel_policy_digest(SCRIPT_DIGEST "${SCRIPT}")
file(READ ${page}/page.html PAGE)
string(CONFIGURE "${PAGE}" PAGE @ONLY)
file(CONFIGURE OUTPUT generated/server/page/page.inc CONTENT [[R"page(@PAGE@)page"]] @ONLY)
set_source_files_properties(${page}/chat_page.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated SKIP_PRECOMPILE_HEADERS ON)
