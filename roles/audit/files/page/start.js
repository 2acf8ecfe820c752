// Draws the page, and draws it again for Back, Forward and the printer.

drawHeader();
drawTotals();
arrive();
addEventListener("popstate", arrive);

// Paper has no next page to turn to, so every table is drawn whole for it. That replaces the rows, so the
// control that had the focus is found again by its place.
let focusBeforePrinting = -1;
const controls = () => [...document.querySelectorAll("a, summary")];
addEventListener("beforeprint", () => {
  focusBeforePrinting = controls().indexOf(document.activeElement);
  printing = true;
  showView();
});
addEventListener("afterprint", () => {
  printing = false;
  showView();
  controls()[focusBeforePrinting]?.focus({ preventScroll: true });
});
