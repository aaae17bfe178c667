// Keeps the page current. The server renders everything, and every form also works without this script.
"use strict";

// patch makes a node look like another, in place, so that focus, a pressed button and animations survive.
function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const have = [...node.childNodes], want = [...wanted.childNodes];
  want.forEach((child, i) => (i < have.length ? patch(have[i], child) : node.append(child)));
  have.slice(want.length).forEach((child) => child.remove());
}

async function refresh() {
  const reply = await fetch(document.body.dataset.source, { signal: AbortSignal.timeout(5000) });
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live][id]")) {
    const wanted = page.getElementById(part.id);
    if (wanted) patch(part, wanted);
  }
}

async function keepCurrent() {
  if (!document.hidden) {
    const offline = await refresh().then(() => false, () => true);
    document.getElementById("offline").hidden = !offline;
    document.body.classList.toggle("offline", offline);
  }
  setTimeout(keepCurrent, 1000);
}
setTimeout(keepCurrent, 1000);

// A button in a live part acts without leaving the page, so the keyboard's focus stays on it.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.closest("[data-live]")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const notice = document.getElementById("notice");
  try {
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    notice.textContent = reply.ok ? "" : page.getElementById("notice")?.textContent || reply.statusText;
    await refresh();
  } catch {
    notice.textContent = "The console did not answer.";
  }
});

// Select the line that the rules file was refused for.
const editor = document.querySelector("textarea[data-line]");
if (editor) {
  const lines = editor.value.split("\n"), n = Math.min(editor.dataset.line, lines.length) - 1;
  const start = lines.slice(0, n).reduce((sum, line) => sum + line.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + lines[n].length);
  editor.scrollTop = (n - 5) * parseFloat(getComputedStyle(editor).lineHeight);
}
