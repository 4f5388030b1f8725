// Opens the run that the address names, as #run-ID or #run-ID/CALL, and steps through its calls.
// It only moves and copies HTML that the templates have escaped.
"use strict";

const accounts = document.getElementById("accounts");
const viewer = document.getElementById("viewer");
const KEYS = { ArrowLeft: "previous", ArrowRight: "next", f: "fault", F: "fault", Home: "start", End: "end" };
const [NUMBER, WHO, REQUEST, KIND, AT, TOOK, STATUS, NOTES] = Array(8).keys();
let current = null;
let openedBy = null;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function copyOfContent(node) {
  return node.cloneNode(true).childNodes;
}

/** Steps through a copy of one run's account. The steps are its calls, and then its end. */
class Stepper {
  constructor(account) {
    this.anchor = account.id;
    this.view = account.cloneNode(true);
    this.view.removeAttribute("id");
    this.view.classList.add("stepped");
    this.view.append(document.getElementById("stepper").content.cloneNode(true));
    this.rows = [...this.view.querySelectorAll(".calls > tbody > tr")];
    this.steps = [...this.rows, this.view.querySelector(".ending")];
    this.faults = this.rows.flatMap((row, index) => (row.dataset.fault ? [index] : []));
    this.index = 0;
    this.drawTimes();
    this.view.addEventListener("click", ({ target }) => {
      const button = target.closest("[data-go]");
      this.visit(button ? this.moves()[button.dataset.go] : this.steps.findIndex((step) => step.contains(target)));
    });
  }

  /** The index of the step that each button or key leads to. */
  moves() {
    const fault = this.faults.find((index) => index > this.index) ?? this.faults[0];
    return { previous: this.index - 1, next: this.index + 1, fault, start: 0, end: this.rows.length };
  }

  nameOf(index) {
    return this.rows[index]?.cells[NUMBER].textContent ?? "end";
  }

  /** Show the step of that name, or else the first fault. */
  begin(name) {
    const named = this.steps.findIndex((_, index) => this.nameOf(index) === name);
    this.show(named >= 0 ? named : (this.faults[0] ?? 0));
  }

  visit(index) {
    if (!this.steps[index]) return;
    this.show(index);
    history.replaceState(null, "", `#${this.anchor}/${this.nameOf(index)}`);
  }

  show(index) {
    this.steps[this.index].removeAttribute("aria-current");
    this.index = index;
    const step = this.steps[index];
    step.setAttribute("aria-current", "step");
    this.view.querySelector(".step").replaceChildren(...(this.rows[index] ? this.describe(step) : copyOfContent(step)));
    const moves = this.moves();
    for (const button of this.view.querySelectorAll("[data-go]")) {
      const leadsTo = moves[button.dataset.go];
      // A button that is `disabled` would lose the keyboard's focus.
      button.setAttribute("aria-disabled", !this.steps[leadsTo] || leadsTo === index);
    }
    const log = this.view.querySelector(".log");
    log.scrollTop += step.getBoundingClientRect().top - log.getBoundingClientRect().top - log.clientHeight / 2;
  }

  describe(row) {
    const text = (column) => row.cells[column].textContent;
    const facts = {
      Who: text(WHO),
      Request: text(REQUEST),
      Kind: text(KIND),
      Time: `${text(AT) && `began at ${text(AT)}, `}took ${text(TOOK)}`,
      Status: text(STATUS),
      Fault: row.dataset.fault?.replaceAll("_", " ") ?? "none",
    };
    const known = Object.entries(facts).filter(([, value]) => value);
    const list = element("dl", ...known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
    list.classList.toggle("hit", "fault" in row.dataset);
    const heading = element("h3", `Call ${text(NUMBER)} of ${this.nameOf(this.rows.length - 1)}`);
    return [heading, list, ...copyOfContent(row.cells[NOTES])];
  }

  /** Give each row the start and the length of its bar, as shares of the time that the calls span. */
  drawTimes() {
    const spans = this.rows.map((row) => [AT, TOOK].map((column) => parseFloat(row.cells[column].textContent)));
    const first = Math.min(...spans.map(([at]) => at));
    const whole = Math.max(...spans.map(([at, took]) => at + took)) - first;
    if (!(whole > 0)) return;
    this.view.classList.add("timed");
    spans.forEach(([at, took], index) => {
      this.rows[index].style.setProperty("--at", (at - first) / whole);
      this.rows[index].style.setProperty("--took", took / whole);
    });
  }
}

async function findAccount(anchor) {
  const plain = document.getElementById(anchor);
  if (plain) return plain.matches(".run") ? plain : null;
  const bundle = document.querySelector(`template[data-runs~="${CSS.escape(anchor)}"]`);
  if (!bundle) return null;
  const bytes = Uint8Array.from(atob(bundle.content.textContent), (character) => character.charCodeAt(0));
  const unpacked = document.createElement("template");
  unpacked.innerHTML = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return unpacked.content.getElementById(anchor);
}

function closeRun() {
  if (!current) return;
  current = null;
  viewer.close();
  openedBy?.focus({ preventScroll: true });
}

async function followAddress() {
  const address = location.hash;
  const [anchor, step] = address.slice(1).split("/");
  if (accounts.matches(".alone")) return current.begin(step);
  const account = await findAccount(anchor);
  if (location.hash !== address) return;
  if (!account) return closeRun();
  current = new Stepper(account);
  viewer.replaceChildren(current.view);
  if (!viewer.open) viewer.showModal();
  current.begin(step);
  current.view.querySelector("[data-go=next]").focus();
}

viewer.addEventListener("close", () => {
  if (current && !viewer.open) location.hash = "closed"; // No element has this id, so the page does not scroll.
});
viewer.addEventListener("click", ({ target }) => target === viewer && viewer.close());
addEventListener("click", ({ target }) => {
  if (!viewer.open) openedBy = target.closest("a");
});
addEventListener("keydown", (event) => {
  if (!current || !KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  current.visit(current.moves()[KEYS[event.key]]);
});
addEventListener("hashchange", followAddress);

if (accounts.matches(".alone")) {
  current = new Stepper(accounts.firstElementChild);
  accounts.after(current.view);
}
accounts.hidden = true;
followAddress();
