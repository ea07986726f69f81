// Replaces the content in place. A reload would stop for good at the browser's
// error page when the gateway restarts.
const interval = 5000;
const timeout = 15000;

async function refresh() {
  const response = await fetch(location.pathname, {signal: AbortSignal.timeout(timeout)});
  if (!response.ok) throw new Error(response.statusText);
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  document.querySelector("main").replaceWith(next.querySelector("main"));
  document.title = next.title;
}

async function tick() {
  // A refresh would drop the text that someone is about to copy.
  const selecting = !getSelection().isCollapsed;
  if (!document.hidden && !selecting) {
    const answered = await refresh().then(() => true, () => false);
    document.getElementById("unreachable").hidden = answered;
  }
  setTimeout(tick, interval);
}

setTimeout(tick, interval);
