// A section's table, which filters and sorts all its items as the view says, and draws one page of them.

const collator = new Intl.Collator("en", { numeric: true });
let printing = false;

// The options are:
//   noun, size, printed  what an item is called, and how many fit a page on the screen and the whole printout
//   items(search)        all of them, in their usual order
//   words(item)          the fields that are searched
//   nodes(item)          the names that `node:` matches
//   pools(item)          the names that `pool:` matches
//   holds(item, range)   whether a search for those addresses finds it
//   columns              each with name, title and cell(item); key(item) makes it sortable, `falling` at first if set
//   order                the sort that the items already have, if a column shows it
//   choices              for each select: its first option's label, and valueOf(item)
//   fold(items)          what to show of them while nothing is filtered
//   answer(search, shown, typed)  sentences for above the table
class Listing {
  constructor(id, options) {
    Object.assign(this, { id, choices: {}, order: "" }, options);
    this.section = document.getElementById(id);
    sections.set(id, this);
    this.addSearch();
    for (const [name, choice] of Object.entries(this.choices)) this.addChoice(name, choice);
    this.addTable();
    this.addPager();
  }

  setting(name) {
    return currentView().get(`${this.id}.${name}`) ?? "";
  }

  // One search is one step for Back, however many keys it took.
  addSearch() {
    let typedInto = null;
    this.field = this.section.querySelector("input");
    this.field.oninput = () => {
      changeView(this.id, { q: this.field.value, page: "" }, { replace: typedInto === location.hash });
      typedInto = location.hash;
    };
    this.field.onchange = () => { typedInto = null; };
  }

  addChoice(name, choice) {
    const options = [...grouped(this.items(), (item) => [choice.valueOf(item)])].map(([value, members]) =>
      new Option(`${value} (${number(members.length)})`, value));
    choice.select = this.section.querySelector(`select[name=${name}]`);
    choice.select.append(new Option(choice.label, ""), ...options);
    choice.select.onchange = () => changeView(this.id, { [name]: choice.select.value, page: "" });
  }

  addTable() {
    for (const column of this.columns) {
      const [first, second] = column.falling ? [`-${column.name}`, column.name] : [column.name, `-${column.name}`];
      const sort = () => changeView(this.id, { sort: this.sort === first ? second : first, page: "" });
      const label = column.key ? Object.assign(element("button", "", column.title), { onclick: sort }) : span("", column.title);
      column.head = Object.assign(element("th", `of-${column.name}`, label), { scope: "col" });
    }
    this.said = div("answer");
    this.said.setAttribute("role", "status");
    this.body = element("tbody");
    this.table = element("table", "", element("thead", "", element("tr", "", ...this.columns.map((each) => each.head))), this.body);
    this.printedView = div("printed-view");
    this.section.append(this.printedView, this.said, this.table);
  }

  // The buttons are never replaced or disabled, since either would take the focus from them.
  addPager() {
    this.turns = [["Previous", -1], ["Next", 1]].map(([text, step]) => {
      const made = element("button", "", text);
      made.onclick = () => {
        if (made.getAttribute("aria-disabled") === "true") return;
        changeView(this.id, { page: this.page + step > 1 ? this.page + step : "" });
        made.scrollIntoView({ block: "nearest" });
      };
      return made;
    });
    this.range = span("");
    this.range.setAttribute("role", "status");
    this.pager = div("pager", this.range, ...this.turns);
    this.section.append(this.pager);
  }

  text(item) {
    return (item.searchText ??= searchText(this.words(item)));
  }

  // Every word must occur. Of several addresses, nodes or pools, one is enough.
  matches(item, { words, nodes, pools, ranges, invalid }) {
    return !invalid.length
      && (!ranges.length || ranges.some((range) => this.holds(item, range)))
      && (!nodes.length || this.nodes(item).some((name) => nodes.includes(name.toLowerCase())))
      && (!pools.length || this.pools(item).some((name) => pools.includes(name?.toLowerCase())))
      && words.every((word) => this.text(item).includes(word));
  }

  show() {
    const selection = JSON.stringify(["q", "sort", ...Object.keys(this.choices)].map((name) => this.setting(name)));
    if (selection !== this.selection) this.select();
    this.selection = selection;
    const pages = Math.max(1, Math.ceil(this.shown.length / this.size));
    this.page = Math.min(pages, Math.max(1, parseInt(this.setting("page"), 10) || 1));
    const drawn = `${selection} ${this.page} ${printing}`;
    if (drawn !== this.drawn) this.draw(pages);
    this.drawn = drawn;
  }

  select() {
    const typed = this.setting("q");
    const search = parseSearch(typed);
    const chosen = Object.keys(this.choices).filter((name) => this.setting(name));
    this.showControls(typed);
    this.filters = joined(typed.trim(), ...chosen.map((name) => `${name} ${this.setting(name)}`));
    this.shown = this.items(search).filter((item) => this.matches(item, search));
    for (const name of chosen) {
      const value = this.setting(name);
      this.shown = this.shown.filter((item) => this.choices[name].valueOf(item) === value);
    }
    if (this.fold && !this.filters) this.shown = this.fold(this.shown);
    this.sortShown();
    const sentences = search.invalid.map((text) => div("", `${text} is not an IP address or CIDR.`));
    this.said.replaceChildren(...(sentences.length ? sentences : this.answer?.(search, this.shown, typed) ?? []));
    this.section.classList.toggle("filtered", Boolean(this.filters));
  }

  showControls(typed) {
    if (this.field.value !== typed) this.field.value = typed;
    for (const [name, { select }] of Object.entries(this.choices)) {
      const value = this.setting(name);
      // The URL may come from another night's report, which had other rules.
      if (![...select.options].some((option) => option.value === value)) select.append(new Option(`${value} (0)`, value));
      select.value = value;
    }
  }

  sortShown() {
    const columnOf = (sort) => this.columns.find((column) => column.key && column.name === sort.replace(/^-/, ""));
    this.sort = columnOf(this.setting("sort")) ? this.setting("sort") : this.order;
    const column = columnOf(this.sort);
    const sign = this.sort.startsWith("-") ? -1 : 1;
    for (const each of this.columns) each.head.removeAttribute("aria-sort");
    if (!column) return;
    column.head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    if (this.sort === this.order) return;
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    this.shown = this.shown.map((item) => [column.key(item), item]).sort(([a], [b]) => sign * compare(a, b)).map(([, item]) => item);
  }

  draw(pages) {
    const count = this.shown.length;
    const start = printing ? 0 : (this.page - 1) * this.size;
    const end = Math.min(count, start + (printing ? this.printed : this.size));
    this.body.replaceChildren(...this.shown.slice(start, end).map((item) => this.row(item)));
    this.table.hidden = !count;
    this.pager.hidden = !count && this.said.hasChildNodes();
    const none = this.filters ? `No ${this.noun} matches.` : `There are no ${this.noun}s.`;
    this.range.textContent = count ? `${number(start + 1)}–${number(end)} of ${number(count)}` : none;
    this.printedView.replaceChildren(...[
      this.filters && `Filtered by: ${this.filters}`,
      end - start < count && `Only ${number(end - start)} of ${number(count)} ${this.noun}s are printed. Filter the page to print others.`,
    ].filter(Boolean).map((text) => div("", text)));
    this.turns.forEach((turn, isNext) => {
      turn.hidden = pages === 1;
      turn.setAttribute("aria-disabled", this.page === (isNext ? pages : 1));
    });
  }

  row(item) {
    return element("tr", "", ...this.columns.map((column) => {
      const cell = element("td", `of-${column.name}`, ...column.cell(item));
      cell.dataset.title = column.title; // a phone shows it beside a bare number
      return cell;
    }));
  }
}
