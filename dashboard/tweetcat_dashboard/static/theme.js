// Runs before the first paint, so that a stored theme never flashes the other one.
{
  const systemQuery = matchMedia("(prefers-color-scheme: dark)");
  const getSystemTheme = () => (systemQuery.matches ? "dark" : "light");
  const applyTheme = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? getSystemTheme();
    dispatchEvent(new Event("themechange"));
  };
  applyTheme();
  systemQuery.addEventListener("change", applyTheme);
  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    if (theme === getSystemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", theme);
    applyTheme();
  });
}
