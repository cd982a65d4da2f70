import { add, find, request } from "./dom.js";

const MILLISECONDS_BETWEEN_LOOKS = 2000;
let about, fields = [], running;

function control(label, field) {
  if (field.choices) {
    const select = add(label, "select");
    for (const value of ["", ...field.choices]) add(select, "option", { value, textContent: value });
    return select;
  }
  const forms = {
    text: ["textarea", { rows: 4 }],
    picture: ["input", { type: "file", onchange: () => find("form").requestSubmit() }],
    number: ["input", { type: "number", step: "any" }],
    numbers: ["textarea", { placeholder: "0.5, 1, 0" }],
  };
  return add(label, ...(forms[field.kind] ?? ["input"]));
}

// Follows the server's model. What was typed stays wherever the new model has the same field.
async function look() {
  try {
    const before = about;
    about = await request("about");
    find("#model").textContent = `${about.name}, version ${about.version}`;
    find("#problem").textContent = about.problem;
    if (JSON.stringify(before?.fields) === JSON.stringify(about.fields)) return;
    const typed = new Map(fields.map(({ name, element }) => [name, element.value]));
    find("#fields").replaceChildren();
    find("#tags").replaceChildren();
    find("#message").textContent = before ? "The model has changed, and reads other columns." : "";
    fields = about.fields.map((field) => {
      const label = add(find("#fields"), "label", { className: "field", textContent: field.column });
      const element = control(label, field);
      if (field.kind !== "picture") element.value = typed.get(field.name) ?? "";
      return { ...field, element };
    });
  } catch (error) {
    find("#problem").textContent = error.message;
  }
}

// Returns a field's value as JSON. TF Serving's protocol writes a missing number as a bare NaN.
async function spelt({ kind, element }) {
  const text = element.value;
  if (kind === "number") return text === "" ? "NaN" : `${Number(text)}`;
  if (kind === "numbers") return `[${text.split(/[\s,;[\]]+/).filter(Boolean).map(Number)}]`;
  if (kind !== "picture" || !text) return JSON.stringify(text);
  const address = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result) });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(element.files[0]);
  });
  return JSON.stringify({ b64: address.slice(address.indexOf(",") + 1) });
}

async function tag(signal) {
  await look();
  if (fields.every(({ element }) => !element.value.trim())) throw new Error("Fill in a field first.");
  const cells = await Promise.all(fields.map(async (field) => `"${field.name}": [${await spelt(field)}]`));
  const { tags } = await request("explain", { method: "POST", body: `{"inputs": {${cells}}}`, signal });
  find("#message").textContent = tags.some((each) => each.applied) ? "" : "No tag reaches its threshold.";
  for (const { label, score, applied, why } of tags) {
    const item = add(find("#tags"), "li", { className: applied ? "on" : "off" });
    add(item, "b", { textContent: label });
    add(item, "meter", { value: score, ariaLabel: `Score of ${label}` });
    item.append(`${score.toFixed(2)}${applied ? "" : ", not applied"}`);
    item.insertAdjacentHTML("beforeend", why); // The server has escaped all text in it.
  }
}

find("form").onsubmit = (event) => {
  event.preventDefault();
  running?.abort(); // The server then drops that work.
  running = new AbortController();
  find("#tags").replaceChildren();
  find("#message").textContent = "Tagging...";
  tag(running.signal).catch((error) => {
    if (error.name !== "AbortError") find("#message").textContent = error.message;
  });
};

// A picture may be dropped anywhere on the page.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const target = fields.find((field) => field.kind === "picture")?.element;
  if (!target || event.target.type === "file" || !event.dataTransfer.files.length) return;
  event.preventDefault();
  target.files = event.dataTransfer.files;
  find("form").requestSubmit();
};

await look();
setInterval(look, MILLISECONDS_BETWEEN_LOOKS);
