// Reasons come from the model's own answers to the row with one part left out, so any export has them.
const MOST_PARTS = 48, GRID = 3, SIDE = 448, RUNNERS_UP = 3, LEAST_SHARE = 0.3;
const WORD = /[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\s\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+/gu;
const find = (selector) => document.querySelector(selector);
const fetchAbout = async () => (await fetch("about")).json();
let about = await fetchAbout(), latest = 0;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const fields = about.fields.map((field) => {
  const label = add(find("#fields"), "label", { textContent: field.column });
  const forms = {
    text: ["textarea", { rows: 4 }],
    picture: ["input", { type: "file", accept: "image/*", onchange: () => find("form").requestSubmit() }],
    number: ["input", { type: "number", step: "any" }],
    numbers: ["textarea", { placeholder: "0.5, 1, 0" }],
  };
  return { ...field, element: add(label, ...(forms[field.kind] ?? ["input"])) };
});

function drawn(picture, shades = []) {
  const canvas = Object.assign(document.createElement("canvas"), { width: picture.width, height: picture.height });
  const pen = canvas.getContext("2d"), width = picture.width / GRID, height = picture.height / GRID;
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(picture, 0, 0);
  shades.forEach((shade, cell) => {
    pen.fillStyle = shade;
    pen.fillRect((cell % GRID) * width, Math.floor(cell / GRID) * height, width, height);
  });
  return canvas;
}

const sent = (address) => ({ b64: address.slice(address.indexOf(",") + 1) });

// Returns a field's value, its variants with a part left out, and a function that shows their effects.
async function read({ kind, element }) {
  const text = element.value;
  if (kind === "number") return { value: text === "" ? NaN : Number(text) };
  if (kind === "numbers") return { value: text.split(/[\s,;[\]]+/).filter(Boolean).map(Number) };
  if (kind === "string" || !text) return { value: text };
  return kind === "text" ? readText(text) : readPicture(element.files[0]);
}

function readText(text) {
  const words = [...text.matchAll(WORD)], step = Math.ceil(words.length / MOST_PARTS), spans = [];
  for (let k = 0; k < words.length; k += step) {
    const last = words[Math.min(k + step, words.length) - 1];
    spans.push([words[k].index, last.index + last[0].length]);
  }
  const show = (parent, shares) => {
    const line = add(parent, "p");
    spans.forEach(([start, end], k) => {
      line.append(text.slice(spans[k - 1]?.[1] ?? 0, start));
      add(line, shares[k] > LEAST_SHARE ? "mark" : "span", { textContent: text.slice(start, end) });
    });
  };
  return { value: text, variants: spans.map(([start, end]) => text.slice(0, start) + text.slice(end)), show };
}

async function readPicture(file) {
  const whole = await createImageBitmap(file), scale = Math.min(1, SIDE / Math.max(whole.width, whole.height));
  const [resizeWidth, resizeHeight] = [whole.width, whole.height].map((side) => Math.ceil(side * scale));
  const small = await createImageBitmap(whole, { resizeWidth, resizeHeight, resizeQuality: "high" });
  const cells = [...Array(GRID * GRID).keys()];
  const without = (hidden) => sent(drawn(small, cells.map((cell) => (cell === hidden ? "grey" : "transparent"))).toDataURL());
  const show = (parent, shares) => parent.append(drawn(small, shares.map((share) => `rgb(0 0 0 / ${0.7 * (1 - share)})`)));
  return { value: without(-1), variants: cells.map(without), show };
}

async function predict(rows, headers = {}) {
  // TF Serving's protocol writes a missing number as a bare NaN, which JSON lacks.
  const spelt = (value) =>
    Array.isArray(value) ? `[${value.map(spelt)}]` : Number.isNaN(value) ? "NaN" : JSON.stringify(value);
  const body = `{"inputs": {${fields.map((field, k) => `"${field.name}": ${spelt(rows.map((row) => row[k]))}`)}}}`;
  const reply = await fetch(`v1/models/${encodeURIComponent(about.name)}:predict`, { method: "POST", body, headers });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer.outputs;
}

async function tag(turn) {
  about = await fetchAbout(); // A new version may have other labels.
  const parts = await Promise.all(fields.map(read)), row = parts.map((part) => part.value);
  const { scores: [scores], predicted: [chosen] } = await predict([row]);
  if (turn !== latest) return;
  const order = [...scores.keys()].sort((a, b) => chosen[b] - chosen[a] || scores[b] - scores[a]);
  const given = order.filter((label) => chosen[label]);
  find("#message").textContent = given.length ? "" : "No tag reaches its threshold.";
  const items = order.slice(0, given.length + RUNNERS_UP).map((label) => {
    const item = add(find("#tags"), "li", { className: chosen[label] ? "on" : "off" });
    add(item, "b", { textContent: about.labels[label] });
    add(item, "meter", { value: scores[label] });
    item.append(`${scores[label].toFixed(2)}${chosen[label] ? "" : ", not given"}`);
    return item;
  });
  const odds = (score) => Math.log((score + 1e-9) / (1 - score + 1e-7));
  for (const [k, { variants, show }] of given.length ? parts.entries() : []) {
    const others = [], rows = (variants ?? []).map((variant) => row.with(k, variant));
    for (let first = 0; first < rows.length; first += about.rows) {
      others.push(...(await predict(rows.slice(first, first + about.rows), { "X-Dela-Trial": "1" })).scores);
    }
    if (turn !== latest || !others.length) continue;
    given.forEach((label, place) => {
      const falls = others.map((own) => Math.max(0, odds(scores[label]) - odds(own[label])));
      show(items[place], falls.map((fall) => fall / Math.max(...falls, 1e-3)));
    });
    find("#key").hidden = false;
  }
}

find("form").onsubmit = (event) => {
  event.preventDefault();
  find("#tags").replaceChildren();
  find("#key").hidden = true;
  find("#message").textContent = "Tagging...";
  tag(++latest).catch((error) => (find("#message").textContent = error.message));
};

// A picture may be dropped anywhere on the page.
const target = fields.find((field) => field.kind === "picture")?.element;
if (target) {
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    if (event.target.type === "file" || !event.dataTransfer.files.length) return;
    event.preventDefault();
    target.files = event.dataTransfer.files;
    find("form").requestSubmit();
  };
}
