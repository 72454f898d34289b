"use strict";

// The Markdown that models write, as DOM nodes. Nothing here parses HTML, so a model's text can only ever be text.

function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

const MOST_NESTING = 12;

// Spans are bounded, so that unclosed marks cannot make the search quadratic.
const SPAN = new RegExp([
  /\\(?<escaped>[!-\/:-@\[-`{-~])/,
  /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{0,1000}?[^`])\k<ticks>(?!`)/,
  /!?\[(?<label>[^\[\]\n]{1,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,1000})\)/,
  /(?<url>https?:\/\/[^\s<>]{0,1000}[^\s<>.,;:!?'")\]*])/,
  /\*\*(?<strong>[^\s].{0,1000}?)(?<!\s)\*\*(?!\*)/,
  /~~(?<del>[^\s].{0,1000}?)~~/,
  /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_].{0,1000}?)(?<![\s*_])\k<mark>(?![\w*])/,
].map(part => part.source).join("|"), "g");

// An image becomes a link too: loading it would tell its host what the model put in the address.
function link(source, target, children) {
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return source;
  return element("a", {href: target, title: target, target: "_blank", rel: "noopener noreferrer"}, children);
}

function spans(text, depth = 0) {
  if (depth > MOST_NESTING) return [text];
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    const found = match.groups;
    nodes.push(text.slice(done, match.index));
    done = match.index + match[0].length;
    if (found.escaped) nodes.push(found.escaped);
    else if (found.code) nodes.push(element("code", {}, [found.code]));
    else if (found.label) nodes.push(link(match[0], found.target, spans(found.label, depth + 1)));
    else if (found.url) nodes.push(link(match[0], found.url, [found.url]));
    else {
      const tag = ["strong", "del", "em"].find(name => found[name]);
      nodes.push(element(tag, {}, spans(found[tag], depth + 1)));
    }
  }
  return [...nodes, text.slice(done)];
}

const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_]) *\1 *\1(?: |\1)*$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;

const indentOf = line => line.search(/\S/);
const unindented = (line, most) => line.slice(Math.min(most, Math.max(indentOf(line), 0)));
const cellsOf = line => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map(cell => cell.trim());
const startsTable = (lines, at) => lines[at].includes("|") && lines[at + 1]?.includes("|") &&
  cellsOf(lines[at + 1]).every(cell => /^:?-+:?$/.test(cell));

function codeBlock(text) {
  const copy = element("button", {type: "button", onclick: () => navigator.clipboard.writeText(text)}, ["Copy"]);
  copy.hidden = !navigator.clipboard;
  return element("div", {className: "code"}, [copy, element("pre", {}, [element("code", {}, [text])])]);
}

// Each block is its source and a function that makes its node, so that a stream need only make the last again.
function blocks(lines, depth = 0) {
  const nested = inner => depth > MOST_NESTING ? [inner.join("\n")] : blocks(inner, depth + 1).map(one => one.make());
  const found = [];
  let at = 0;
  const takeWhile = test => {
    const from = at;
    while (at < lines.length && test(lines[at])) at++;
    return lines.slice(from, at);
  };

  function readList(first) {
    const ordered = first[2] !== undefined;
    const items = [];
    for (let item; (item = ITEM.exec(lines[at] ?? "")) && (item[2] !== undefined) === ordered;) {
      const head = lines[at++].slice(item[0].length);
      const rest = takeWhile(line => !line.trim() || indentOf(line) > item[1].length + 1);
      items.push([head, ...rest.map(line => unindented(line, item[0].length))]);
    }
    return () => element(ordered ? "ol" : "ul", ordered ? {start: first[2]} : {},
      items.map(item => element("li", {}, nested(item))));
  }

  function readBlock(line) {
    let match;
    if ((match = FENCE.exec(line))) {
      at++;
      const closes = text => text.trim().startsWith(match[2]) && /^[`~]+$/.test(text.trim());
      const code = takeWhile(text => !closes(text)).map(text => unindented(text, match[1].length));
      at++;
      return () => codeBlock(code.join("\n"));
    }
    if ((match = HEADING.exec(line))) {
      at++;
      return () => element("h" + match[1].length, {}, spans(match[2]));
    }
    if (RULE.test(line)) {
      at++;
      return () => element("hr");
    }
    if (QUOTE.test(line)) {
      const quoted = takeWhile(text => QUOTE.test(text)).map(text => text.replace(QUOTE, ""));
      return () => element("blockquote", {}, nested(quoted));
    }
    if ((match = ITEM.exec(line))) return readList(match);
    if (startsTable(lines, at)) {
      const [head, , ...body] = takeWhile(text => text.includes("|")).map(cellsOf);
      const row = (tag, cells) => element("tr", {}, cells.map(cell => element(tag, {}, spans(cell))));
      return () => element("table", {}, [row("th", head), ...body.map(cells => row("td", cells))]);
    }
    at++;
    const interrupts = text => [FENCE, HEADING, RULE, QUOTE, ITEM].some(start => start.test(text));
    const rest = takeWhile(text => text.trim() && !interrupts(text) && !startsTable(lines, at));
    return () => element("p", {}, spans([line, ...rest].join("\n")));
  }

  for (takeWhile(line => !line.trim()); at < lines.length; takeWhile(line => !line.trim())) {
    const from = at;
    const make = readBlock(lines[at]);
    found.push({source: lines.slice(from, at).join("\n"), make});
  }
  return found;
}

// Blocks that have not changed keep their nodes, and with them the reader's selection.
function showMarkdown(container, text) {
  const wanted = blocks(text.split(/\r?\n/));
  const shown = container.shownBlocks ?? [];
  let same = 0;
  while (same < wanted.length && wanted[same].source === shown[same]?.source) same++;
  while (container.childNodes.length > same) container.lastChild.remove();
  for (const block of wanted.slice(same)) container.append(block.make());
  container.shownBlocks = wanted;
}

