"""The chat page, in headless Chromium. Each test leaves a screenshot in its temporary folder."""

import json

import pytest
from cli.tiny_models import TEMPLATE, scripted_gguf
from support.browser import CHROMIUM, Browser
from support.serving import Served, wait_until

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed; Debian's package is chromium")

HTML = '<img src="x" onerror="document.title=1"><script>document.title=2</script>'
ANSWER = [
    "<think>Lists, <b>then</b> code.</think>",
    "## Metals\n\nThree are **com",
    "mon**, *one* is `a*b*c`, and snake_case_name stays.\n\n",
    "1. Iron\n   - rusts\n2. Copper\n\n",
    "| Name | Kind |\n|---|---|\n| Tin | a \\| b |\n\n",
    "```html\n<p>**é語🦉**</p>\n```\n",
    f"> {HTML}\n\n",
    "[bad](javascript:document.title=3) [good](https://example.org/a_(b)) ![pixel](https://example.org/p.png)",
]


def model(path, pieces, **options):
    keys = {"tokenizer.chat_template": TEMPLATE, "context_length": 100_000}
    return scripted_gguf(path, [piece.encode() for piece in pieces], keys, **options)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    model(folder / "answers.gguf", ANSWER)
    model(folder / "rambles.gguf", ["on ", "and "], endless=True)
    with Served("--models-dir", folder, "--api-key", "sesame") as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        started.call("Emulation.setDeviceMetricsOverride", width=1000, height=900, deviceScaleFactor=1, mobile=False)
        yield started


@pytest.fixture
def page(browser, server, tmp_path):
    """The page after its key was asked for and given."""
    browser.open(server.url)
    browser.wait_for("document.querySelector('#error').textContent == 'This server needs an API key.'")
    browser.enter("#key", "sesame")
    browser.wait_for("document.querySelectorAll('#model option').length == 2")
    browser.click("#toggle")
    browser.events.clear()
    yield browser
    browser.screenshot(tmp_path / "page.png")
    assert not browser.reported("Runtime.exceptionThrown")
    browser.value("sessionStorage.clear(); localStorage.clear()")
    browser.open("about:blank")


def ask(page, name, text):
    page.value(f"document.querySelector('#model').value = {json.dumps(name)}")
    page.enter("#input", text)


def finished(page, count):
    page.wait_for(f"document.querySelectorAll('.speed').length == {count} && document.querySelector('#stop').hidden")


def sent(page):
    return [event["request"] for event in page.reported("Network.requestWillBeSent")]


def test_an_answer_is_markdown_and_never_html(page, server):
    ask(page, "answers", f"Name metals. {HTML}")
    finished(page, 1)
    assert page.texts(".user") == [f"Name metals. {HTML}"]
    assert page.texts("details:not([open]) div") == ["Lists, <b>then</b> code."]
    assert page.texts(".content :is(h2, strong, em, p code)") == ["Metals", "common", "one", "a*b*c"]
    assert page.texts("ol > li > p") + page.texts("ol ul li") == ["Iron", "Copper", "rusts"]
    assert page.texts("td") == ["Tin", "a | b"]
    assert page.texts("pre") == ["<p>**é語🦉**</p>"]
    assert page.texts("blockquote") == [HTML]
    assert page.value("[...document.links].map(link => link.href)") == [
        "https://example.org/a_(b)",
        "https://example.org/p.png",
    ]
    assert page.texts(".content > p")[-1] == "[bad](javascript:document.title=3) good pixel"
    assert page.texts("#log :is(img, script, b)") == []
    assert page.value("document.title") == "inferrel"
    assert "tokens/s" in page.texts(".speed")[0]
    assert [request["url"] for request in sent(page)] == [f"{server.url}/v1/chat/completions"]
    assert not page.reported("Log.entryAdded")


def test_the_policy_refuses_other_scripts(page):
    attempt = "try { document.body.innerHTML = '<b>' } catch (error) { error.name }"
    assert page.value(attempt) == "TypeError"


def test_turns_add_up_until_a_new_chat(page):
    for count, text in enumerate(["One", "Two"], 1):
        ask(page, "answers", text)
        finished(page, count)
    page.click("#clear")
    ask(page, "answers", "Three")
    finished(page, 1)
    histories = [
        [message["content"] for message in json.loads(request["postData"])["messages"]] for request in sent(page)
    ]
    assert histories == [["One"], ["One", "".join(ANSWER[1:]), "Two"], ["Three"]]


def test_stop_keeps_the_text_and_frees_the_server(page, server):
    ask(page, "rambles", "Go on.")
    page.wait_for("document.querySelector('.content').textContent.startsWith('on and on')")
    page.click("#stop")
    finished(page, 1)
    assert "stopped" in page.texts(".speed")[0]
    assert page.texts(".content")[0].startswith("on and on")
    key = {"Authorization": "Bearer sesame"}
    wait_until(lambda: not any(slot["is_processing"] for slot in server.json("/slots?model=rambles", headers=key)))


def test_a_refused_question_comes_back(page):
    page.value("document.querySelector('#temperature').value = -1")
    ask(page, "answers", "Hot?")
    assert "temperature" in page.wait_for("document.querySelector('#error').textContent")
    assert (page.value("document.querySelector('#input').value"), page.texts(".user")) == ("Hot?", [])


def test_the_theme_follows_the_system(page):
    ask(page, "answers", "Name metals.")
    finished(page, 1)
    page.click("summary")
    page.click("#toggle")
    colours = []
    for scheme in ["light", "dark"]:
        page.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        colours.append(page.value("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(23, 24, 28)"]
