// Talks to the server, in one person's name.

const TIMEOUT_MS = 15_000;
const headers = { "Content-Type": "application/json" };

const asSentence = (words) => words.replace(/^./, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");

/** `status` is 0 where no answer came. */
class ApiError extends Error {
  constructor(status, body) {
    super(asSentence(body.error ?? `the server answered with status ${status}`));
    Object.assign(this, { status, body });
  }
}

export function setPerson(name) {
  headers["X-Misstep-Person"] = encodeURIComponent(name);
}

/** From now on, the server of any other review refuses this page's requests. */
export function setOwner(owner) {
  headers["X-Misstep-Owner"] = owner;
}

export const apiPath = (route, query = {}) => `/api/${route}?${new URLSearchParams(query)}`;

export const get = (route, query) => send("GET", apiPath(route, query));

export async function send(method, path, body) {
  let response, text;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(path, { method, headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw new ApiError(0, { error: "no connection to the server" });
  }
  // A proxy in between may answer in its own words.
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? JSON.parse(text) : {};
  if (!response.ok || !isJson) throw new ApiError(response.status, answer);
  return answer;
}
