"use strict";

// A picker shows one of the elements that it names, within its panel or the page.
for (const picker of document.querySelectorAll("select[data-shows]")) {
  const choices = (picker.closest(".panel") ?? document).querySelectorAll(picker.dataset.shows);
  const show = () => choices.forEach((choice, at) => (choice.hidden = at !== picker.selectedIndex));
  picker.addEventListener("input", show);
  show();
}

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

for (const list of document.querySelectorAll(".answers")) {
  const [search, kind, highest, count] = list.querySelectorAll(".filters :is(input, select, output)");
  const cards = [...list.querySelectorAll("article")];
  const buttons = list.closest(".run").querySelectorAll("[data-filter]");
  const texts = []; // folded at the first search, so that the page opens quickly
  const filter = () => {
    const words = fold(search.value).split(/\s+/).filter(Boolean);
    cards.forEach((card, at) => {
      card.hidden =
        (kind.value !== "" && !card.dataset.kinds.split(" ").includes(kind.value)) ||
        Number(card.dataset.score) > highest.valueAsNumber ||
        !words.every((word) => (texts[at] ??= fold(card.textContent)).includes(word));
    });
    count.value = `${cards.filter((card) => !card.hidden).length} of ${cards.length} shown`;
    for (const button of buttons) button.ariaPressed = button.dataset.filter === kind.value;
  };
  // A count at the top of the page shows all of its answers, and a second click undoes that.
  for (const button of buttons) {
    button.addEventListener("click", () => {
      kind.value = kind.value === button.dataset.filter ? "" : button.dataset.filter;
      [search.value, highest.value] = ["", 1];
      filter();
      if (kind.value) list.scrollIntoView();
    });
  }
  list.addEventListener("input", filter);
  filter();
}
