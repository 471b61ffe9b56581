// Our links are real, so they open in a new tab or can be copied. A plain click on one stays in
// this session: Streamlit follows the browser's history, and draws the view that it names.
function follow(event) {
  const link = event.target.closest?.(".ev a[href]");
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.origin !== location.origin) return;
  event.preventDefault();
  const samePage = link.pathname === location.pathname;
  history.pushState({}, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
  if (!samePage) document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0);
}

// A link with data-keys="j ArrowDown" is followed on those keys, unless the user is typing.
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest?.("input, textarea, select, [contenteditable], [role=listbox]")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const link = document.querySelector(`.ev a[data-keys~="${CSS.escape(key)}"]`);
  if (link) {
    event.preventDefault();
    link.click();
  }
}

// Keeps the open row of a scrolling list in sight.
function reveal() {
  for (const row of document.querySelectorAll(".ev .list [aria-current]:not([data-seen])")) {
    const list = row.closest(".list");
    row.dataset.seen = "";
    list.scrollTop = row.offsetTop - (list.clientHeight - row.clientHeight) / 2;
  }
}

// Menus and dialogs are drawn outside the app's element, and must be light or dark with it.
function shareColourScheme() {
  const app = document.querySelector(".stApp");
  const share = () => (document.body.style.colorScheme = getComputedStyle(app).colorScheme);
  new MutationObserver(share).observe(app, { attributeFilter: ["class"] });
  share();
}

export default function () {
  if (window.evalakeShell) return;
  window.evalakeShell = true;
  document.addEventListener("click", follow);
  document.addEventListener("keydown", press);
  new MutationObserver(reveal).observe(document.body, { childList: true, subtree: true });
  reveal();
  shareColourScheme();
}
