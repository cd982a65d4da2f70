export const find = (selector) => document.querySelector(selector);

export function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

export const GONE = "The server does not answer. Start it again, and then try once more.";

// Returns the JSON answer. A failure throws an error with the server's message and `status`.
export async function request(path, options = {}) {
  const reply = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(GONE);
  });
  const answer = await reply.json().catch(() => ({ error: GONE }));
  if (!reply.ok || answer.error) throw Object.assign(new Error(answer.error), { status: reply.status });
  return answer;
}
