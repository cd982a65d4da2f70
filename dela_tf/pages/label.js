import { GONE, add, find, request } from "./dom.js";

const ALL_TAGS_UP_TO = 60, LISTED_TAGS = 12, MILLISECONDS_BETWEEN_LOOKS = 1000;
const tab = (sessionStorage.tab ??= `${Math.random()}`);
const call = (path, body = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();
const percent = (share) => `${Math.round(100 * share)}%`;
const search = find("#search"), undoable = [];
let card, ticked = new Set(), tags = new Map(), tagsDigest, isBusy = false, isOver = false;

// Runs one action at a time. If it fails, the row and its ticks stay as they are.
async function act(action) {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    await action();
    find("#problem").textContent = "";
  } catch (error) {
    if (error.status === 409) await open(error.key).catch(() => {});
    find("#problem").textContent = error.message === GONE ? `Nothing was saved. ${GONE}` : error.message;
  }
  document.body.ariaBusy = isBusy = false;
  find("#undo").disabled = !undoable.length;
}

function show(next) {
  card = next;
  find("#card").hidden = !card;
  find("#kind").textContent = {
    random: "This row was drawn at random to judge the model, so no tag is suggested.",
    chosen: card?.by ? `The ${card.by} suggests the ticked tags. Correct them, and confirm.` : "Tick the tags that apply, and confirm.",
    earlier: "This row has been checked before. Confirm to save any change.",
    none: "Every row has been checked or skipped. Finish to save the model.",
  }[card?.kind ?? "none"];
  if (!card) return;
  find("#row").innerHTML = card.html; // The server has escaped all text in it.
  find("#row").dataset.key = card.key;
  ticked = new Set(card.suggestions.filter((each) => each.ticked).map((each) => each.tag));
  leaveSearch();
}

const next = async () => show((await call("next", { tab })).card);
const open = async (key) => show((await call("row", { key })).card);

function leaveSearch() {
  search.value = "";
  listTags();
  find("#row").focus();
}

// Without a search, the ticked and the suggested tags come first. With one, the closest names do.
function listed() {
  const wanted = plain(search.value), words = wanted.split(" "), all = [...tags.keys()];
  if (!wanted) {
    const others = all.length > ALL_TAGS_UP_TO ? all.toSorted((a, b) => tags.get(b).count - tags.get(a).count) : all;
    const first = [...card.suggestions.map((each) => each.tag), ...ticked].filter((tag) => tags.has(tag));
    const most = all.length > ALL_TAGS_UP_TO ? Math.max(LISTED_TAGS, first.length) : Infinity;
    return [...new Set([...first, ...others])].slice(0, most);
  }
  const holds = (text) => words.every((word) => text.includes(word));
  const rank = ({ name, text }) => [name === wanted, name.startsWith(wanted), holds(name), holds(text)].indexOf(true);
  const ranked = all.map((tag) => [rank(tags.get(tag)), tag]).filter(([place]) => place >= 0);
  return ranked.sort(([a], [b]) => a - b).slice(0, LISTED_TAGS).map(([, tag]) => tag);
}

function listTags() {
  if (!card) return;
  const list = find("#tags"), shown = listed(), typed = search.value.trim();
  list.replaceChildren();
  shown.forEach((tag, place) => {
    const item = add(list, "li"), label = add(item, "label");
    const suggestion = card.suggestions.find((each) => each.tag === tag);
    const box = add(label, "input", { type: "checkbox", value: tag, checked: ticked.has(tag), ariaLabel: tag });
    box.onchange = () => (box.checked ? ticked.add(tag) : ticked.delete(tag));
    label.append(" ");
    if (place < 9 && !typed) label.append(add(label, "kbd", { textContent: place + 1 }), " ");
    add(add(label, "b"), "bdi", { textContent: tag });
    if (suggestion?.score != null) add(label, "span", { className: "note", textContent: ` ${suggestion.score.toFixed(2)}` });
    add(item, "button", { className: "plain rename", textContent: "Edit", ariaLabel: `Edit ${tag}`, onclick: () => edit(tag) });
    add(item, "div", { className: "note", textContent: tags.get(tag).description });
    item.insertAdjacentHTML("beforeend", suggestion?.why ?? "");
  });
  if (typed && !shown.some((tag) => plain(tag) === plain(typed))) {
    add(add(list, "li"), "button", { className: "plain add", textContent: `Add the tag “${typed}”`, onclick: () => addTag(typed) });
  }
  const hidden = tags.size - shown.length;
  find("#more").textContent = !tags.size ? "There is no tag yet. Type a name above to add one." : hidden && !typed ? `Search for any of the other ${hidden.toLocaleString("en")} tags.` : "";
}

async function loadTags() {
  const entry = ([tag, description, count]) => [tag, { description, count, name: plain(tag), text: plain(`${tag} ${description}`) }];
  tags = new Map((await call("tags")).tags.map(entry));
}

const addTag = (name) => act(async () => {
  ticked.add((await call("edit", { old: null, name, description: "" })).name);
  await loadTags();
  leaveSearch();
});

function edit(old) {
  const dialog = find("#editor"), form = find("#editor form"), fault = find("#editor .fault");
  [form.tag.value, form.description.value, fault.textContent] = [old, tags.get(old).description, ""];
  find("#editor [type=button]").onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const { name } = await call("edit", { old, name: form.tag.value, description: form.description.value });
      if (ticked.delete(old)) ticked.add(name);
      for (const each of card.suggestions) if (each.tag === old) each.tag = name;
      await loadTags();
      dialog.close();
      leaveSearch();
    } catch (error) {
      fault.textContent = error.message;
    }
  };
  dialog.showModal();
}

const change = (path, body) => call(path, body).catch((error) => Promise.reject(Object.assign(error, { key: body.key })));

const decide = (chosen) => card && act(async () => {
  const { key, kind, suggestions, revision: seen } = card;
  if (chosen || kind !== "earlier") { // Skipping a checked row leaves it as it is.
    const before = kind === "earlier" ? suggestions.map((each) => each.tag) : seen ? null : undefined;
    card.revision = (await change("decide", { key, revision: seen, tags: chosen })).revision;
    undoable.push({ key, revision: card.revision, before, chosen });
    for (const tag of chosen ?? []) if (tags.has(tag)) tags.get(tag).count++;
  }
  await next();
  look();
});

const undo = () => undoable.length && act(async () => {
  const { key, revision, before, chosen } = undoable.at(-1);
  try {
    await change(before === undefined ? "withdraw" : "decide", { key, revision, tags: before });
  } catch (error) {
    if (error.status) undoable.pop();
    throw error;
  }
  undoable.pop();
  await open(key);
  if (chosen && before === undefined) ticked = new Set(chosen); // Only the slip is left to mend.
  listTags();
  look();
});

async function listEarlier() {
  const text = find("#earlier input").value, { rows } = await call("earlier", { text }), list = find("#earlier ul");
  if (text !== find("#earlier input").value) return;
  list.replaceChildren();
  for (const row of rows) {
    const item = add(list, "li");
    add(item, "button", { className: "plain", textContent: row.text, onclick: () => { find("#earlier").close(); act(() => open(row.key)); } });
    add(item, "div", { className: "note", textContent: row.tags ? row.tags.join(", ") || "no tags" : "skipped" });
  }
  if (!rows.length) add(list, "li", { className: "note", textContent: "No earlier row matches." });
}

const goBack = () => act(async () => {
  find("#earlier input").value = "";
  await listEarlier();
  find("#earlier").showModal();
});

function drawCurve(curve) {
  const svg = find("#curve"), most = curve.at(-1)?.rows;
  const draw = (tag, attributes, textContent = "") => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = textContent;
  };
  const x = (rows) => 22 + (172 * rows) / most, y = (value) => 86 - 80 * value;
  const points = (end) => curve.map(({ rows, figures }) => `${x(rows)},${y(figures.f1[end])}`);
  svg.replaceChildren();
  svg.toggleAttribute("hidden", !curve.length);
  if (!curve.length) return;
  for (const level of [0, 0.5, 1]) {
    draw("line", { x1: 22, x2: 194, y1: y(level), y2: y(level) });
    draw("text", { x: 18, y: y(level) + 3, "text-anchor": "end" }, level);
  }
  draw("text", { x: 194, y: 98, "text-anchor": "end" }, `F1, from 0 to ${most} checked rows`);
  draw("polygon", { points: [...points(1), ...points(2).reverse()].join(" ") });
  draw("polyline", { points: points(0).join(" ") });
  draw("circle", { cx: x(most), cy: y(curve.at(-1).figures.f1[0]), r: 2.5 });
}

async function look() {
  if (isOver) return;
  try {
    const state = await call("state"), latest = state.curve.at(-1), count = (n) => n.toLocaleString("en");
    find("#counts").textContent = `${count(state.decided)} of ${count(state.rows)} rows are checked and saved in ${state.file}. Drawn at random: ${count(state.random)}. Skipped: ${count(state.skipped)}.`;
    find("#status").textContent = state.status;
    find("#status").dataset.current = state.current;
    find("#figures").replaceChildren();
    for (const name of latest ? ["precision", "recall"] : []) {
      const [value, low, high] = latest.figures[name].map(percent);
      add(find("#figures"), "dt", { textContent: name[0].toUpperCase() + name.slice(1) });
      add(find("#figures"), "dd", { textContent: `${value} (${low} to ${high})` });
    }
    find("#judged").textContent = latest
      ? `These are measured on ${count(latest.random)} random rows, with 95% intervals. Stop when they are good enough, or when the curve is flat.`
      : `${percent(state.share)} of the rows are drawn at random, and only they judge the model. Figures appear after 20 of them.`;
    find("#weak").textContent = latest?.weak.length ? `Weak tags: ${latest.weak.join(", ")}.` : "";
    drawCurve(state.curve);
    if (tagsDigest !== state.tags) {
      await loadTags();
      tagsDigest = state.tags;
      if (!find("#tags").contains(document.activeElement)) listTags();
    }
    if (find("#problem").textContent === GONE) find("#problem").textContent = "";
  } catch (error) {
    if (!isOver) find("#problem").textContent ||= error.message;
  }
}

find("#confirm").onclick = () => decide([...ticked]);
find("#skip").onclick = () => decide(null);
find("#undo").onclick = undo;
find("#back").onclick = goBack;
find("#finish").onclick = () => act(async () => {
  find("#kind").textContent = "Saving the model...";
  const { run, commands } = await call("finish");
  isOver = find("#work").hidden = true;
  find("#end").hidden = false;
  find("#saved").textContent = `The model is saved in ${run}, and you can close this page. To serve it, run:`;
  find("#commands").textContent = commands.join("\n");
});
search.oninput = listTags;
find("#earlier input").oninput = () => listEarlier().catch(() => {});
find("#earlier input").onkeydown = (event) => {
  if (event.key === "Escape") find("#earlier").close(); // The field would only empty itself.
  if (event.key !== "Enter") return;
  event.preventDefault();
  find("#earlier li button")?.click();
};

document.onkeydown = (event) => {
  const { key, target } = event;
  if (isOver || find("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const actions = target === search
    ? {
      Escape: leaveSearch,
      Enter: () => {
        const first = search.value.trim() && find("#tags input, #tags .add");
        if (first) first.click();
        if (!first || first.matches("input")) leaveSearch();
      },
    }
    : { "/": () => search.focus(), s: () => decide(null), u: undo, e: goBack };
  if (target !== search) {
    // A key that is held down must not confirm row after row.
    if (!target.matches("button")) actions.Enter = () => event.repeat || decide([...ticked]);
    if (/^[1-9]$/.test(key)) actions[key] = () => isBusy || document.querySelectorAll("#tags input")[key - 1]?.click();
  }
  const action = actions[key] ?? actions[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
};

await look();
await act(next);
setInterval(look, MILLISECONDS_BETWEEN_LOOKS);
