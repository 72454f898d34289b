const page = Object.fromEntries([...document.querySelectorAll("[id]")].map(node => [node.id, node]));
let messages = [];
let running = null;

function showSettings(open) {
  page.settings.hidden = !open;
  page.toggle.ariaExpanded = open;
}

async function request(path, options = {}) {
  const headers = {"Content-Type": "application/json"};
  if (page.key.value) headers.Authorization = "Bearer " + page.key.value;
  const response = await fetch(path, {...options, headers});
  if (response.ok) return response;
  if (response.status === 401) {
    showSettings(true);
    page.key.focus();
    throw new Error(page.key.value ? "The server refused this API key." : "This server needs an API key.");
  }
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? "The server answered with status " + response.status + ".");
}

async function loadModels() {
  try {
    const names = (await (await request("v1/models")).json()).data.map(model => model.id);
    const chosen = localStorage.model;
    page.model.replaceChildren(...names.map(name => new Option(name, name, false, name === chosen)));
    page.error.textContent = "";
  } catch (error) {
    page.error.textContent = error.message;
  }
}

// The JSON of each server-sent event.
async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const {value, done} = await reader.read();
    if (done) throw new Error("The connection ended before the answer did.");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter(text => text.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      yield JSON.parse(data);
    }
  }
}

// An assistant's turn on the page.
class Answer {
  message = {role: "assistant", content: "", reasoning_content: ""};
  thought = element("div");
  reasoning = element("details", {className: "reasoning", hidden: true},
    [element("summary", {}, ["Reasoning"]), this.thought]);
  content = element("div", {className: "content"});
  speed = element("div", {className: "speed"}, ["Reading…"]);
  node = element("div", {className: "assistant"}, [this.reasoning, this.content, this.speed]);
  pieces = 0;

  add(chunk) {
    if (chunk.error) throw new Error(chunk.error.message);
    const choice = chunk.choices?.[0];
    if (choice?.finish_reason === "length") this.note = "cut short at the token limit";
    this.timings = chunk.timings ?? this.timings;
    const delta = choice?.delta ?? {};
    if (!delta.content && !delta.reasoning_content) return;
    this.message.content += delta.content ?? "";
    this.message.reasoning_content += delta.reasoning_content ?? "";
    this.latest = performance.now();
    this.first ??= this.latest;
    this.pieces++;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  // Until the server's own figures come, each piece is counted as a token.
  figures() {
    const timings = this.timings;
    if (!timings) {
      const seconds = (this.latest - this.first) / 1000;
      return seconds > 0.2 ? [`about ${((this.pieces - 1) / seconds).toFixed(0)} tokens/s`] : [];
    }
    return [
      `${timings.predicted_n} tokens`,
      `${(timings.predicted_per_second ?? 0).toFixed(1)} tokens/s`,
      `prompt of ${timings.prompt_n + timings.cache_n} (${timings.cache_n} cached) in ${Math.round(timings.prompt_ms)} ms`,
    ];
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const view = page.scroller;
    const following = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    this.reasoning.hidden = !this.message.reasoning_content;
    const unseen = this.message.reasoning_content.slice(this.thoughtShown ?? 0);
    if (unseen) this.thought.append(unseen);
    this.thoughtShown = this.message.reasoning_content.length;
    showMarkdown(this.content, this.message.content);
    this.speed.textContent = [...this.figures(), this.note].filter(Boolean).join(" · ");
    if (following) view.scrollTop = view.scrollHeight;
  }
}

function setRunning(controller) {
  running = controller;
  page.send.hidden = !!running;
  page.stop.hidden = !running;
  page.log.ariaBusy = !!running;
}

async function send() {
  const question = {role: "user", content: page.input.value};
  if (running || !question.content.trim()) return;
  const history = messages;
  const asked = element("div", {className: "user"}, [question.content]);
  const answer = new Answer();
  page.log.append(asked, answer.node);
  page.scroller.scrollTop = page.scroller.scrollHeight;
  page.input.value = page.error.textContent = "";
  setRunning(new AbortController());

  const system = page.system.value.trim() ? [{role: "system", content: page.system.value}] : [];
  const body = JSON.stringify({
    model: page.model.value,
    messages: [...system, ...history, question],
    temperature: page.temperature.value ? Number(page.temperature.value) : undefined,
    stream: true,
  });
  try {
    const response = await request("v1/chat/completions", {method: "POST", body, signal: running.signal});
    for await (const chunk of chunksOf(response)) answer.add(chunk);
  } catch (error) {
    if (running.signal.aborted) answer.note = "stopped";
    else page.error.textContent = error.message;
  }
  setRunning(null);
  answer.draw();
  if (answer.pieces > 0 || answer.timings) {
    history.push(question, answer.message);
  } else if (history === messages) {
    // Nothing came, so the question goes back to be sent again.
    asked.remove();
    answer.node.remove();
    page.input.value ||= question.content;
  }
}

// The key lasts only as long as the tab.
for (const name of ["key", "temperature", "theme", "system", "model"]) {
  const storage = name === "key" ? sessionStorage : localStorage;
  page[name].value = storage.getItem(name) ?? page[name].value;
  page[name].addEventListener("change", () => storage.setItem(name, page[name].value));
}
page.key.onchange = loadModels;
page.theme.onchange = () => { document.documentElement.style.colorScheme = page.theme.value; };
page.toggle.onclick = () => showSettings(page.settings.hidden);
page.stop.onclick = () => running?.abort();
page.clear.onclick = () => {
  running?.abort();
  messages = [];
  page.log.replaceChildren();
  page.error.textContent = "";
  page.input.focus();
};
page.form.onsubmit = event => {
  event.preventDefault();
  send();
};
page.input.onkeydown = event => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) page.form.onsubmit(event);
};
page.theme.onchange();
loadModels();
