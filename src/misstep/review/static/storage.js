// What the browser keeps. It may refuse or be full, and the page then works without.

function safeStorage(name) {
  const attempt = (use) => {
    try {
      return use(window[name]);
    } catch {
      return null;
    }
  };
  return {
    read: (key) => attempt((storage) => JSON.parse(storage.getItem(`misstep:${key}`))),
    write: (key, value) => attempt((storage) => storage.setItem(`misstep:${key}`, JSON.stringify(value))),
    remove: (key) => attempt((storage) => storage.removeItem(`misstep:${key}`)),
    keys: (prefix) =>
      (attempt(Object.keys) ?? []).filter((key) => key.startsWith(`misstep:${prefix}`)).map((key) => key.slice("misstep:".length)),
  };
}

export const inBrowser = safeStorage("localStorage");
export const inTab = safeStorage("sessionStorage");
