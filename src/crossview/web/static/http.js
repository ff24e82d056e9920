// Calling the server.

const UNREACHABLE = "The gallery's server does not answer. Check that it is still running, then try again.";

/** `body` is a FormData, or an object that is sent as JSON. Empty `query` values are left out. */
export async function call(method, path, { query = {}, body } = {}) {
  const isJson = body && !(body instanceof FormData);
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`/api/${path}?${parameters}`, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json" } : {},
  }).catch(() => {
    throw new Error(body instanceof FormData ? `${UNREACHABLE} If a file has changed, choose it again.` : UNREACHABLE);
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const fallback = response.status === 422 ? "The request was not valid." : "The server failed. Its log has the cause.";
  throw Object.assign(new Error(typeof answer?.detail === "string" ? answer.detail : fallback), { status: response.status });
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, body, query) => call("POST", path, { body, query });
export const patch = (path, body) => call("PATCH", path, { body });
export const thumbnail = (id) => `/api/images/${id}/thumbnail`;
export const crop = (id) => `/api/images/${id}/crop`;

/** What `GET /api/info` last said. */
export const gallery = {};

export async function refreshInfo() {
  Object.assign(gallery, await get("info"));
  dispatchEvent(new Event("info"));
}

/** The first picture of the individual with exactly this name, if there is one. */
export const firstPicture = async (name) => (await get("images", { identity: name, limit: 1 }))[0];
