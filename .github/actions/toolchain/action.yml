name: Toolchain
description: Puts on the PATH what docs/platforms.md says that a build needs
runs:
  using: composite
  steps:
    - if: runner.os == 'Windows'
      id: msys2
      uses: msys2/setup-msys2@v2
      with:
        msystem: ${{ runner.arch == 'ARM64' && 'CLANGARM64' || 'UCRT64' }}
        update: true
    - if: runner.os == 'Windows'
      shell: msys2 {0}
      run: |
        sed "s/^/$MINGW_PACKAGE_PREFIX-/" environments/windows.pacman | pacman -S --needed --noconfirm -
        cygpath -w "$MINGW_PREFIX/bin" >> "$GITHUB_PATH"
        printf '%s\n' CMAKE_GENERATOR=Ninja "CXX=$(cygpath -m "$MINGW_PREFIX/bin/c++.exe")" >> "$GITHUB_ENV"
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
