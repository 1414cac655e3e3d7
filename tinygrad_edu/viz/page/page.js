"use strict";
const page = document.querySelector(".walkthrough");
const figure = page.querySelector("figure");
const steps = [...page.querySelectorAll(".step")];
const byId = (id) => document.getElementById(id);
const parts = (ids) => ids.split(" ").map(byId).filter(Boolean);
let at = 0;
let showsAll = false;

function show(n) {
  at = Math.max(0, Math.min(steps.length - 1, n));
  const step = steps[at];
  const focus = parts(step.dataset.focus);
  page.classList.toggle("stepping", !showsAll);
  for (const part of page.querySelectorAll(".current")) part.classList.remove("current");
  if (!showsAll) for (const part of [step, ...focus]) part.classList.add("current");
  steps.forEach((other, i) => {
    for (const part of parts(other.dataset.reveals)) part.classList.toggle("pending", i > at);
  });
  figure.className = step.classList.contains("backward") ? "backward" : "forward";
  byId("position").textContent = `${at + 1} of ${steps.length}`;
  byId("back").disabled = at === 0;
  byId("next").disabled = at === steps.length - 1;
  byId("all").setAttribute("aria-pressed", showsAll);
  byId("all").textContent = showsAll ? "One by one" : "Show all";
  if (focus.length) centre(focus[0]);
}

// Scrolls the picture alone, and not the page.
function centre(part) {
  const box = part.getBoundingClientRect();
  const frame = figure.getBoundingClientRect();
  figure.scrollBy(
    (box.left + box.right - frame.left - frame.right) / 2,
    (box.top + box.bottom - frame.top - frame.bottom) / 2,
  );
}

function go(n) {
  showsAll = false;
  show(n);
}

function toggleAll() {
  showsAll = !showsAll;
  show(at);
}

const keys = {
  ArrowRight: () => go(at + 1),
  ArrowLeft: () => go(at - 1),
  Home: () => go(0),
  End: () => go(steps.length - 1),
  a: toggleAll,
  A: toggleAll,
};
byId("next").onclick = keys.ArrowRight;
byId("back").onclick = keys.ArrowLeft;
byId("all").onclick = toggleAll;
document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || !(event.key in keys)) return;
  event.preventDefault();
  keys[event.key]();
});

const { width, height } = figure.querySelector("svg").viewBox.baseVal;
figure.style.setProperty("--width", width);
figure.style.setProperty("--ratio", width / height);
page.classList.add("live");
page.classList.toggle("tall", width < 2 * height);
document.querySelector(".walkthrough-controls").hidden = false;
show(0);
