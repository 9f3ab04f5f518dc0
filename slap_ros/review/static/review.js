import { Picture, shape } from "./picture.js";

const $ = (id) => document.getElementById(id);
const QUICK_CLASSES = 4;
let question = null, fixed = null, busy = false;

const pictures = ["near", "whole"].map((id) => new Picture($(id), {
  onFix: fix,
  onAdd: (xyxy) => act("add", { xyxy, name: $("class").value.trim() || null }),
}));

function fix(xyxy) {
  fixed = xyxy;
  pictures.forEach((picture) => picture.move(xyxy));
}

// While one is under way, keys do nothing: nobody can have seen the next box yet.
async function act(kind, more = {}) {
  if (busy || (!question && !["look", "undo"].includes(kind))) return;
  busy = true;
  try {
    const response = await fetch("act", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ kind, order: $("order").value, id: question?.id, xyxy: fixed, ...more }),
    });
    const reply = await response.json();
    $("message").textContent = reply.error ?? "";
    if (reply.counts) await show(reply);
  } catch {
    $("message").textContent = "That was not saved: `slap review` does not answer. If you have started it again, open its new address.";
  }
  busy = false;
  document.dispatchEvent(new Event("settled"));
}

async function show(state) {
  const kept = state.question?.id === question?.id && fixed;
  [question, fixed] = [state.question, null];
  const { left, answered, skipped } = state.counts;
  $("counts").textContent = `${left.toLocaleString("en")} left, ${answered} answered, ${skipped} skipped`;
  $("question").textContent = question ? `Is this: ${question.name}?` : "Nothing is left to ask.";
  $("facts").textContent = question ? facts() : "New frames show up here as the learner labels them.";
  for (const id of ["yes", "no", "skip", "class"]) $(id).disabled = !question;
  $("class").value = "";
  $("class").blur();
  showClasses(state.classes);
  showHistogram(state.histogram);
  const shown = pictures.map((picture, index) => picture.show(question, question && regions()[index]));
  if (kept) fix(kept);
  await Promise.all(shown);
}

function facts() {
  const parts = [`Frame ${question.frame} of ${question.camera}`, `margin ${question.margin.toFixed(2)}`];
  if (question.backers.length) parts.push(`for: ${question.backers.join(", ")}`);
  if (question.doubters.length) parts.push(`not sure: ${question.doubters.join(", ")}`);
  if (question.settles > 1) parts.push(`settles ${question.settles} frames`);
  return parts.join(" · ");
}

function regions() {
  const [x0, y0, x1, y1] = question.xyxy;
  const side = Math.max(x1 - x0, y1 - y0) * 1.8 + 30;
  return [[(x0 + x1 - side) / 2, (y0 + y1 - side) / 2, side, side], [0, 0, ...question.size]];
}

function showClasses(names) {
  $("classes").replaceChildren(...names.map((name) => new Option(name)));
  const others = question ? names.filter((name) => name !== question.name) : [];
  $("others").replaceChildren(...others.slice(0, QUICK_CLASSES).map((name, index) => {
    const button = document.createElement("button"), key = document.createElement("kbd");
    key.textContent = index + 1;
    button.append(key, ` ${name}`);
    button.addEventListener("click", () => act("yes", { name }));
    return button;
  }));
}

function showHistogram(counts) {
  const width = 200 / counts.length, most = Math.max(...counts, 1);
  const here = question && Math.min(Math.floor((question.margin + 1) / 2 * counts.length), counts.length - 1);
  $("histogram").replaceChildren(...counts.map((count, index) => {
    const height = count && Math.max(40 * count / most, 1.5);
    return shape("rect", { x: index * width, y: 40 - height, width: width - 1, height, class: index === here ? "here" : "" });
  }));
}

for (const kind of ["yes", "no", "skip", "undo"]) $(kind).addEventListener("click", () => act(kind));
$("order").addEventListener("change", () => ($("order").blur(), act("look")));
$("class").addEventListener("keydown", (event) => {
  if (event.key === "Enter") act("yes", { name: $("class").value });
  if (event.key === "Escape") $("class").blur();
  event.stopPropagation();
});
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), kind = { y: "yes", n: "no", s: "skip", u: "undo" }[key];
  if (kind) act(kind);
  else if (key === "c") $("class").focus();
  else if (/^[1-9]$/.test(key)) $("others").children[key - 1]?.click();
  else return;
  event.preventDefault();
});
setInterval(() => question || act("look"), 3000);
act("look");
