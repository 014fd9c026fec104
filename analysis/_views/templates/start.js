byId("turns").tHead.append(element("tr", {}, ...COLUMNS.map(heading)));
byId("find").oninput = drawList;
byId("more").onclick = () => {
  const firstNew = list.length;
  list.length += PAGE;
  drawList();
  byId("turns").tBodies[0].rows[firstNew].querySelector("button").focus();
};
matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
addEventListener("resize", () => {
  drawCharts();
  spanDetails();
});
drawCharts();
drawList();
drawOverview();
