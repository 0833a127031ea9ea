// What is on show lives in the address, so every filter, run and step has a link.

export const parseView = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

export const currentView = () => parseView(location.hash);

/** The address of a view. Empty parts are left out. */
export function viewHref(view) {
  const parts = Object.entries(view).filter(([, value]) => (value ?? "") !== "");
  return `#${new URLSearchParams(parts)}`;
}
