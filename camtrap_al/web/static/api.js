// HTTP requests to the server, which carry this tab's token and ID.

import { getToken, initialiseLogin, refreshToken } from "./login.js";

/** A response with an error status. */
export class HttpError extends Error {
  /**
   * @param {number} status
   * @param {ErrorDetails} details
   */
  constructor(status, details) {
    super(details.error ?? `The server failed (${status}). The terminal has the details.`);
    this.status = status;
    this.details = details;
  }
}

/** Return the token that the URL fragment gives, directly or through a ticket, if any. */
async function readTokenFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", "/");
  if (!parameters.has("ticket")) return parameters.get("token");
  const response = await fetch("/ticket", buildPostOptions({ ticket: parameters.get("ticket") }));
  return (await response.json()).token;
}

/** @type {(message: object) => RequestInit} */
function buildPostOptions(message) {
  // Under `no-referrer`, some browsers would send `Origin: null`.
  return { method: "POST", body: JSON.stringify(message), referrerPolicy: "same-origin" };
}

initialiseLogin(await readTokenFromUrl());

// The ID is stored only between page loads, so a reload inherits it and a duplicated tab does not.
const tabId = sessionStorage.getItem("tab") ?? crypto.randomUUID();
const clearStoredTabId = () => sessionStorage.removeItem("tab");
clearStoredTabId();
addEventListener("pageshow", clearStoredTabId);
addEventListener("pagehide", () => sessionStorage.setItem("tab", tabId));

addEventListener("hashchange", () => location.reload());

/**
 * Return the response for `path`. Throws `HttpError`, or `TypeError` if the server is unreachable.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function fetchWithToken(path, options = {}) {
  const token = getToken();
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 401 && refreshToken() !== token) return fetchWithToken(path, options);
  if (!response.ok) throw new HttpError(response.status, await response.json().catch(() => ({})));
  return response;
}

/**
 * Return the JSON response to a GET request for `endpoint` with the parameters in `query`.
 * @param {string} endpoint
 */
export async function getJson(endpoint, query = {}) {
  return (await fetchWithToken(`/api/${endpoint}?${new URLSearchParams(query)}`)).json();
}

/**
 * Post `message` to `endpoint`, and return the tab's new state.
 * @param {string} endpoint
 * @returns {Promise<TabState>}
 */
export async function postJson(endpoint, message = {}) {
  const options = {
    ...buildPostOptions({ ...message, tab_id: tabId }),
    keepalive: endpoint === "leave",
  };
  return (await fetchWithToken(`/api/${endpoint}`, options)).json();
}
