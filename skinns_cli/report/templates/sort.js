for (const table of document.querySelectorAll(".sortable table")) {
  const headings = [...table.tHead.lastElementChild.cells], body = table.tBodies[0];
  headings.forEach((heading, column) => {
    const text = row => row.cells[column].textContent;
    const number = row => parseFloat(text(row).replaceAll(",", ""));
    heading.tabIndex = 0;
    heading.onkeydown = event => { if (event.key === "Enter") heading.click(); };
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      // A dash goes last in either direction.
      const byNumber = (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
      const byName = (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
      body.append(...[...body.rows].sort(column ? byNumber : byName));
    };
  });
}
