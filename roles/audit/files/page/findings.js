// The findings: what is wrong, where, and what to do.

const LEVELS = ["error", "warning", "info", "waived"];
const waiverText = ({ waiver, waived }) =>
  waiver && joined(`${waived ? "Waived until" : "Waiver ended on"} ${waiver.until}`, waiver.reason);

// Advice often holds for the whole fleet. Until something is filtered, one row stands for all that have
// the same rule and remedy.
const adviceKey = (finding) => `${finding.rule} ${finding.remedy}`;
const adviceGroups = grouped(report.findings, (finding) => (level(finding) === "info" ? [adviceKey(finding)] : []));
const sameAdvice = (finding) => adviceGroups.get(adviceKey(finding));
const isFoldable = (finding) => level(finding) === "info" && sameAdvice(finding).length > 3;

function findingPlace(finding) {
  const where = div("small", joined(finding.account, finding.region));
  if (isOfSubnet(finding)) {
    const subnet = report.subnets.find((each) => each.id === finding.subject);
    return [searchLink(subnet.name || subnet.id, "subnets", subnet.id),
      div("small", `a subnet with ${counted(nodesBySubnet.get(subnet.id).length, "node")}`), where, ageNote(subnet.read_at)];
  }
  const folded = isFoldable(finding) && !findingsListing.filters;
  return [
    searchLink(finding.node, "nodes", onNode(finding.node)), div("small", finding.instance_id), where,
    poolLink(finding.pool, "findings"),
    ageNote(nodeByName.get(finding.node).audited_at),
    folded && div("more", link(`and ${number(sameAdvice(finding).length - 1)} more`, "findings", { rule: finding.rule, page: "" })),
  ];
}

function findingText(finding) {
  const facts = ["subject", "wanted", "found", "fingerprint"].filter((key) => finding[key]);
  const details = element("details", "small", element("summary", "", "Details"),
    element("dl", "", ...facts.flatMap((key) => [element("dt", "", key), element("dd", "", finding[key])])));
  details.open = printing;
  return [div("message", finding.message), div("remedy", finding.remedy), finding.waiver && div("small", waiverText(finding)), details];
}

const findingsListing = new Listing("findings", {
  noun: "finding", size: 20, printed: 1000,
  items: () => report.findings,
  words: (f) => [isOfSubnet(f) ? "" : f.node, f.rule, f.title, f.message, f.subject, f.wanted, f.found, f.remedy, f.severity,
    level(f), waiverText(f), f.account, f.region, f.instance_id, f.fingerprint, f.category, hasPools ? f.pool : ""],
  pools: (f) => [f.pool],
  nodes: (f) => (isOfSubnet(f) ? [] : [f.node]),
  holds: (f, range) => rangesIn(findingsListing.text(f)).some((named) => within(named, range)),
  choices: { severity: { label: "Every severity", valueOf: level }, rule: { label: "Every rule", valueOf: (f) => f.rule } },
  fold: (all) => all.filter((f) => !isFoldable(f) || sameAdvice(f)[0] === f),
  columns: [
    { name: "severity", title: "Severity", key: (f) => LEVELS.indexOf(level(f)),
      cell: (f) => [badge(level(f), level(f)), f.waived && div("small", f.severity)] },
    { name: "node", title: "Where", key: (f) => (isOfSubnet(f) ? f.subject : f.node), cell: findingPlace },
    { name: "finding", title: "Finding and remedy", key: (f) => f.message, cell: findingText },
    { name: "rule", title: "Rule", key: (f) => f.rule, cell: (f) => [div("small code", f.rule)] },
  ],
});
