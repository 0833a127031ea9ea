// The switch between light and dark. A page may run this before its body is read, so that it never flashes.

{
  const { dataset } = document.documentElement;
  const inStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // The browser may refuse, and the choice then lasts as long as the page.
    }
  };
  const saved = inStorage((storage) => storage.getItem("misstep:theme"));
  if (saved) dataset.theme = saved;

  document.addEventListener("click", ({ target }) => {
    if (!target.closest("#theme")) return;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
    inStorage((storage) => storage.setItem("misstep:theme", dataset.theme));
  });
}
