// Show one frame at a time, and take its label from the keyboard, the mouse or a touch.
// Names come from the user's data, so they enter the page only through textContent.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("labeller-data").textContent);
const frames = data.frames;
const search = element("search");
const labels = new Labels(data, await unpackTable(data.table), () => {
  element("no-storage").hidden = false;
});

const undoStack = [];
let position = 0; // The index of the frame that is shown.
let showBrightened = true;
let highlighted = 0; // The search result that Enter takes.
let downloaded = false;

// Classes

/** Map digit keys to classes. A class whose name is a digit gets that digit. */
function digitShortcuts(classes) {
  // Where classes are numbered beyond 9, digits are needed to type their names.
  if (classes.some((name) => /^\d{2,}$/.test(name))) return new Map();
  const others = classes.filter((name) => !/^\d$/.test(name));
  const pairs = [..."1234567890"].map((key) => [key, classes.includes(key) ? key : others.shift()]);
  return new Map(pairs.filter(([, name]) => name !== undefined));
}

/** List the classes that match the search box, best first, and then its text as a new class. */
function searchResults() {
  const typed = search.value.trim();
  const classes = labels.classes();
  if (!typed) return classes;
  const lower = typed.toLowerCase();
  const tests = [
    (name) => name === typed,
    (name) => name.toLowerCase() === lower,
    (name) => name.toLowerCase().startsWith(lower),
    (name) => name.toLowerCase().includes(lower),
  ];
  return [...new Set([...tests.flatMap((test) => classes.filter(test)), typed])];
}

// Actions

/** Tell whether a frame has been given a label, or has had its doubtful label confirmed. */
function isDone(frame) {
  const label = labels.labelOf(frame.row);
  return label !== frame.given || Boolean(label && labels.choiceOf(frame.row));
}

function goTo(index) {
  position = Math.min(Math.max(index, 0), frames.length - 1);
  labels.write("position", labels.keys[frames[position].row]);
  closeSearch();
}

function closeSearch() {
  search.value = "";
  search.blur();
  highlighted = 0;
  render();
}

/** Label the frame and go on to the next. An empty label clears it, and stays on the frame. */
function choose(label) {
  const { row } = frames[position];
  undoStack.push({ index: position, choice: labels.choiceOf(row) });
  labels.setLabel(row, label);
  goTo(label ? position + 1 : position);
}

function undo() {
  if (!undoStack.length) return;
  const { index, choice } = undoStack.pop();
  labels.setChoice(frames[index].row, choice);
  goTo(index);
}

function save() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([labels.toCsv()], { type: "text/csv" }));
  link.download = "review.csv";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  labels.markSaved();
  downloaded = true;
  render();
}

// By the id of the button that performs each.
const actions = {
  previous: () => goTo(position - 1),
  next: () => goTo(position + 1),
  accept: () => choose(frames[position].suggestion),
  clear: () => choose(""),
  brightness: () => {
    showBrightened = !showBrightened;
    render();
  },
  undo,
  save,
};

// Drawing

function textElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function render() {
  renderFrame();
  renderClasses();
  renderProgress();
}

function renderFrame() {
  const frame = frames[position];
  const [recorded, brightened] = frame.pictures;
  const source = (showBrightened && brightened) || recorded;
  if (element("picture").src !== source) element("picture").src = source;
  element("brightness").hidden = !brightened;
  element("brightness").firstChild.textContent = showBrightened ? "Show original" : "Brighten";
  element("frame-name").textContent = element("frame-name").title = frame.name;
  const label = labels.labelOf(frame.row);
  const caption = isDone(frame) ? "Your label: " : "To check: ";
  const parts = label ? [caption, textElement("strong", label)] : ["No label"];
  element("frame-label").replaceChildren(...parts);
  element("accept").firstChild.textContent = `Suggested: ${frame.suggestion} (${frame.confidence})`;
  element("previous").disabled = position === 0;
  element("next").disabled = position === frames.length - 1;
  element("undo").disabled = !undoStack.length;
  element("clear").disabled = !label;
}

function renderClasses() {
  const classes = labels.classes();
  const known = new Set(classes);
  const digits = new Map([...digitShortcuts(classes)].map(([digit, name]) => [name, digit]));
  const searching = Boolean(search.value.trim());
  const list = element("classes");
  const focused = [...list.children].indexOf(document.activeElement);
  const buttons = searchResults().map((name, index) => {
    const button = document.createElement("button");
    const isHighlighted = searching && index === highlighted;
    const key = searching ? isHighlighted && "Enter" : digits.get(name);
    button.append(textElement("span", known.has(name) ? name : `New class: ${name}`));
    if (key) button.append(textElement("kbd", key));
    button.classList.toggle("highlighted", isHighlighted);
    button.setAttribute("aria-pressed", name === labels.labelOf(frames[position].row));
    button.addEventListener("click", () => choose(name));
    return button;
  });
  list.replaceChildren(...buttons);
  buttons[focused]?.focus();
  if (searching) buttons[highlighted].scrollIntoView({ block: "nearest" });
}

function renderProgress() {
  const done = frames.filter(isDone).length;
  element("position").textContent = `Frame ${position + 1} of ${frames.length}`;
  element("done").textContent = `${done} of ${frames.length} done`;
  Object.assign(element("progress"), { max: frames.length, value: done });
  element("status").textContent = statusText(done === frames.length);
  for (const frame of frames) {
    const text = isDone(frame) ? `✓ ${labels.labelOf(frame.row) || "no label"}` : "";
    element(frame.id).querySelector(".your-label").textContent = text;
  }
}

function statusText(finished) {
  if (labels.unsaved) {
    return finished ? "All frames are done. Save the table." : "There are labels to save.";
  }
  const move = "Move it into this page's folder as review.csv, replacing the one there.";
  return `${downloaded ? "The table was downloaded." : "Saving downloads the table."} ${move}`;
}

// Input

const KEYS = new Map([
  ["ArrowLeft", actions.previous],
  ["ArrowRight", actions.next],
  ["Enter", actions.accept],
  ["Backspace", actions.undo],
  ["Delete", actions.clear],
  [" ", actions.brightness],
  ["/", () => search.focus()],
]);

function moveHighlight(step) {
  const count = searchResults().length;
  highlighted = (highlighted + step + count) % count;
  renderClasses();
}

const SEARCH_KEYS = new Map([
  ["Enter", () => (search.value.trim() ? choose(searchResults()[highlighted]) : closeSearch())],
  ["Escape", closeSearch],
  ["ArrowDown", () => moveHighlight(1)],
  ["ArrowUp", () => moveHighlight(-1)],
]);

function isPictureInView() {
  const { top, bottom } = element("stage").getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/** Return the action of a key press, or undefined to leave the key to the browser. */
function actionOf(event) {
  const command = (event.ctrlKey || event.metaKey) && !event.altKey && !event.shiftKey;
  if (command && event.key === "s") return save;
  if (event.target === search) return event.isComposing ? undefined : SEARCH_KEYS.get(event.key);
  if (!isPictureInView()) return undefined; // Never label a frame that cannot be seen.
  if (command && event.key === "z") return undo;
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  if (event.target.closest("button") && ["Enter", " "].includes(event.key)) return undefined;
  const name = digitShortcuts(labels.classes()).get(event.key);
  if (name !== undefined) return () => choose(name);
  if (KEYS.has(event.key)) return KEYS.get(event.key);
  if (event.key.length === 1) search.focus(); // The browser then types the character there.
  return undefined;
}

document.addEventListener("keydown", (event) => {
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down moves through the frames, but does not label them.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});

search.addEventListener("input", () => {
  highlighted = 0;
  renderClasses();
});

for (const [id, action] of Object.entries(actions)) element(id).addEventListener("click", action);

// A clicked button must not take the focus, or Enter and Space would press it again.
element("labeller").addEventListener("mousedown", (event) => {
  if (event.target.closest("button")) event.preventDefault();
});

frames.forEach((frame, index) => {
  const card = element(frame.id);
  card.classList.add("opens-frame");
  card.append(Object.assign(document.createElement("span"), { className: "your-label" }));
  card.addEventListener("click", () => {
    goTo(index);
    element("labeller").scrollIntoView();
  });
});

// Follow the labels that another tab of this review stores.
addEventListener("storage", () => {
  labels.load();
  render();
});

addEventListener("beforeunload", (event) => {
  if (labels.unsaved && !element("no-storage").hidden) event.preventDefault();
});

// Start where the last visit ended, or else at the first frame that is not done.
const lastKey = labels.read("position");
const lastIndex = frames.findIndex((frame) => labels.keys[frame.row] === lastKey);
element("no-labeller").hidden = true;
element("labeller").hidden = false;
goTo(lastIndex >= 0 ? lastIndex : frames.findIndex((frame) => !isDone(frame)));
