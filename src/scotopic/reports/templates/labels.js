// The review's table, and the labels that were chosen in the page.

/** Decode the header and the rows that reviewing/labeller.py packed. */
async function unpackTable(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** Write a cell as write_csv in runs/files.py does, with an apostrophe before a formula. */
function csvCell(cell) {
  const isFormula = /^'*[\p{White_Space}\x1c-\x1f]*[=+\-@]/u.test(cell);
  const isNumber = /^[-+]\p{Nd}+(\.\p{Nd}+)?$/u.test(cell);
  const text = isFormula && !isNumber ? `'${cell}` : cell;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * The table, with the choices that were made in the page.
 *
 * A choice is { label, replaces, time }, where `replaces` is the label that the table had. Each is
 * stored under its own key, so two tabs do not overwrite each other's work. A row is known by its
 * path and box, so a choice still finds it after the review has been run again.
 */
class Labels {
  constructor(data, [header, ...rows], onStorageError) {
    this.header = header;
    this.rows = rows;
    this.knownClasses = data.classes;
    this.labelColumn = header.indexOf("label");
    this.prefix = `scotopic-review:${data.review}:`;
    this.onStorageError = onStorageError;
    const keyColumns = data.keyColumns.map((name) => header.indexOf(name));
    this.keys = rows.map((row) => JSON.stringify(keyColumns.map((column) => row[column] ?? "")));
    this.tableLabels = new Map(this.keys.map((key, row) => [key, rows[row][this.labelColumn]]));
    this.load();
  }

  /** Read the stored choices. A label that has since been edited in the table takes precedence. */
  load() {
    this.choices = new Map();
    this.unsaved = Boolean(this.read("unsaved"));
    const lastSaved = new Map(this.read("saved"));
    for (const name of this.withStorage(Object.keys) ?? []) {
      const key = name.slice(this.prefix.length);
      if (!name.startsWith(this.prefix) || !this.tableLabels.has(key)) continue;
      const choice = this.read(key);
      const inTable = this.tableLabels.get(key);
      if (typeof choice?.label !== "string") continue;
      if (![choice.replaces, choice.label, lastSaved.get(key)].includes(inTable)) continue;
      this.choices.set(key, { ...choice, replaces: inTable });
      if (inTable !== choice.replaces) this.write(key, this.choices.get(key));
    }
  }

  /** Call `action` on the browser's storage, which may be blocked or full. */
  withStorage(action) {
    try {
      return action(localStorage);
    } catch {
      this.onStorageError();
      return null;
    }
  }

  read(name) {
    return this.withStorage((storage) => JSON.parse(storage.getItem(this.prefix + name)));
  }

  /** Store `value`, or remove the entry if it is undefined. */
  write(name, value) {
    this.withStorage((storage) => {
      if (value === undefined) storage.removeItem(this.prefix + name);
      else storage.setItem(this.prefix + name, JSON.stringify(value));
    });
  }

  choiceOf(row) {
    return this.choices.get(this.keys[row]);
  }

  labelOf(row) {
    return this.choiceOf(row)?.label ?? this.rows[row][this.labelColumn];
  }

  setLabel(row, label) {
    const replaces = this.tableLabels.get(this.keys[row]);
    this.setChoice(row, { label, replaces, time: Date.now() });
  }

  /** Record a choice, or return the row to the table's label if `choice` is undefined. */
  setChoice(row, choice) {
    if (choice) this.choices.set(this.keys[row], choice);
    else this.choices.delete(this.keys[row]);
    this.write(this.keys[row], choice);
    this.setUnsaved(true);
  }

  /** Remember the saved labels, so that `load` does not take them for edits to the table. */
  markSaved() {
    this.write("saved", [...this.choices].map(([key, choice]) => [key, choice.label]));
    this.setUnsaved(false);
  }

  setUnsaved(unsaved) {
    this.unsaved = unsaved;
    this.write("unsaved", unsaved);
  }

  /** List the known classes, and then the new ones in the order in which they were added. */
  classes() {
    const choices = [...this.choices.values()].sort((a, b) => a.time - b.time);
    const names = [...this.knownClasses, ...choices.map((choice) => choice.label)];
    return [...new Set(names)].filter(Boolean);
  }

  toCsv() {
    const rows = this.rows.map((cells, row) =>
      cells.map((cell, column) => (column === this.labelColumn ? this.labelOf(row) : cell)),
    );
    return [this.header, ...rows].map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  }
}
