// The smallest MCP client. Its tokens come after the # of the link, which no server is sent.
"use strict";

if (location.hash) sessionStorage.tokens = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
const tokens = new URLSearchParams(sessionStorage.tokens);
document.getElementById("no-token").hidden = tokens.has("admin");

const add = (parent, tag, properties) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));

async function callTool(user, params) {
  const response = await fetch("/mcp", {
    method: "POST",
    headers: {
      Accept: "application/json",
      Authorization: `Bearer ${tokens.get(user)}`,
      "Content-Type": "application/json",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  });
  const { result, error } = await response.json();
  return result ?? { content: [{ text: error.message }] };
}

async function ask(step, button, call) {
  const output = step.querySelector("[role=status]");
  button.disabled = true;
  const result = await callTool(step.dataset.user, call)
    .catch(() => ({ content: [{ text: "The server did not answer. Is it still running?" }] }));
  button.disabled = false;
  output.replaceChildren();

  const data = result.structuredContent;
  if (data?.chart) return add(output, "iframe", { src: data.url, title: data.chart.title });
  const text = data ? JSON.stringify(data, null, 2) : result.content[0].text;
  const link = (href, textContent) => add(add(output, "p"), "a", { href, textContent, target: "_blank" });
  if (data?.url) link(data.url, "Download the file");
  if (data?.approval_url) link(data.approval_url, "Approve or reject it");
  const isUndo = call.name === "undo_change";
  if (data?.rows) {
    const state = data.confirm ? "Not saved yet" : isUndo ? "Undone" : "Saved";
    add(add(output, "p"), "strong", { textContent: `${state}: ${data.rows.length} orders.` });
  }
  add(output, "pre", { textContent: text });

  const offer = (textContent, name, args) =>
    add(output, "button", { textContent, onclick: event => ask(step, event.target, { name, arguments: args }) });
  if (data?.confirm) offer("Confirm", call.name, { changes: call.arguments.changes, confirm: data.confirm });
  if (data?.change && !isUndo) offer("Undo", "undo_change", { change: data.change });
  if (data?.job_id) offer("See what was decided", "get_job", { job_id: data.job_id });
}

for (const step of document.querySelectorAll(".step")) {
  const call = JSON.parse(step.querySelector("pre").textContent);
  step.querySelector("button").onclick = event => ask(step, event.target, call);
}
