// This tab's identity. Its token is in sessionStorage, which no other tab can change. localStorage
// has each user's latest token; unlike a cookie it is scoped to a port, so no other server gets it.

const TOKEN_KEY = "run";
const IDENTITY_KEY = "identity";
const LOGINS_KEY = "logins";

/**
 * Return the login of each user and project, the latest first.
 * @returns {{identity: string, labeller: string, token: string}[]}
 */
const listLogins = () => JSON.parse(localStorage.getItem(LOGINS_KEY)) ?? [];

export const getToken = () => sessionStorage.getItem(TOKEN_KEY);
/** Return a key for this tab's project and user, or null before the first sync. */
export const getIdentity = () => sessionStorage.getItem(IDENTITY_KEY);

/** Return the latest token, unless several users have used this browser. */
function findDefaultToken() {
  const logins = listLogins();
  return new Set(logins.map(({ labeller }) => labeller)).size === 1 ? logins[0].token : null;
}

/**
 * Use `urlToken` if the URL has one, and otherwise keep this tab's token.
 * @param {string | null} urlToken
 */
export function initialiseLogin(urlToken) {
  const token = urlToken || getToken() || findDefaultToken();
  if (token === getToken()) return;
  sessionStorage.clear(); // it may describe another user, or another project with the same media IDs
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * Store the identity that `state` gives for this tab's token.
 * @param {TabState} state
 */
export function storeLogin({ projectKey, labeller }) {
  const [identity, token, logins] = [`${projectKey} ${labeller}`, getToken(), listLogins()];
  sessionStorage.setItem(IDENTITY_KEY, identity);
  if (logins.some((login) => login.identity === identity && login.token === token)) return;
  const otherLogins = logins.filter((login) => login.identity !== identity);
  localStorage.setItem(LOGINS_KEY, JSON.stringify([{ identity, labeller, token }, ...otherLogins]));
}

/** Adopt the latest token of the same user and project, as after a restart, and return it. */
export function refreshToken() {
  const login = listLogins().find(({ identity }) => identity === getIdentity());
  if (login) sessionStorage.setItem(TOKEN_KEY, login.token);
  return getToken();
}
