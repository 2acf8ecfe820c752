// The report, what several sections need to know of it, and the header and totals.

const report = JSON.parse(document.getElementById("report").textContent);
const USES = ["leased", "cooling", "ready"];
const DAY = 24 * 3600 * 1000;

const nodeByName = new Map(report.nodes.map((node) => [node.name, node]));
// A node in a slice of a release without pools had only the default one.
const poolsOf = (node) => (node.cni === "vpcnet" ? { default: { leased: node.leased, subnets: [] }, ...node.pools } : {});
const namedPools = (node) => Object.entries(node.pools).filter(([name]) => name !== "default");
// A report without a named pool says nothing of pools.
const hasPools = report.nodes.some((node) => namedPools(node).length);
const poolLink = (name, id) => hasPools && name && div("small", "pool ", searchLink(name, id, inPool(name)));
const subnetsOf = (node) => new Set([...node.enis.map((eni) => eni.subnet_id), ...namedPools(node).flatMap(([, pool]) => pool.subnets)]);
const nodesBySubnet = grouped(report.nodes, subnetsOf);
// Such a finding names one of the subnet's nodes only for the sake of programs that expect a node.
const isOfSubnet = (finding) => finding.rule === "subnet_low";
const level = (finding) => (finding.waived ? "waived" : finding.severity);
const useBar = (counts, scale) => bar(USES.map((use) => [use, counts[use]]), scale);
const percent = (subnet) => `${Math.floor(subnet.used_percent)}%`;

// A merged report can hold slices of any age. What was read a day or more before the latest one is marked as old.
const daysOld = (time) => Math.floor((Date.parse(report.generated_at) - Date.parse(time)) / DAY);
const ageNote = (time) =>
  daysOld(time) > 0 && div("small old", span("", `${time.slice(0, 10)},`), " ", span("", `${counted(daysOld(time), "day")} older`));

function drawHeader() {
  const old = report.nodes.filter((node) => daysOld(node.audited_at) > 0);
  const when = old.length ? `${moment(report.oldest_audited_at)} to ${moment(report.generated_at)}` : moment(report.generated_at);
  document.title = `vpcnet audit: ${report.passed ? "passed" : "failed"}`;
  document.getElementById("verdict").append(report.passed ? badge("good", "Passed") : badge("error", "Failed"));
  document.getElementById("when").append(joined(when, report.fail_on === "never" ? "set never to fail" : `fails on ${report.fail_on}`));
  if (old.length) {
    const age = counted(daysOld(report.oldest_audited_at), "day");
    document.getElementById("old").append(
      `The audit of ${number(old.length)} of ${counted(report.nodes.length, "node")} is up to ${age} older than the latest. `,
      link("Show the oldest first", "nodes", { q: "", sort: "audited", page: "" }));
  }
  document.querySelector("nav").append(
    ...[...sections.keys()].map((id) => link(document.querySelector(`#${id} h2`).textContent, id, {})));
}

function poolsTotal(total) {
  const pools = grouped(report.nodes.flatMap((node) => Object.entries(poolsOf(node))), ([name]) => [name]);
  return total("Pools", number(pools.size), ...[...pools].map(([name, members]) =>
    div("small", searchLink(name, "leases", inPool(name)), `: ${number(sum(members, ([, pool]) => pool.leased))} leased`)));
}

function drawTotals() {
  const { nodes, findings, addresses, aws_node: theirs } = report.totals;
  const total = (title, figure, ...rest) => div("total", div("quiet", title), element("strong", "", figure), ...rest);
  const held = sum(USES, (use) => addresses[use]);
  const [fullest] = report.subnets;
  document.getElementById("totals").append(...[
    total("Nodes audited", `${number(nodes.audited)} of ${number(nodes.total)}`,
      div("small", `${number(nodes.not_audited)} not audited, ${number(nodes.in_transition)} starting or ending`)),
    total("Errors and warnings", number(findings.error + findings.warning),
      div("small", `${counted(findings.error, "error")}, ${counted(findings.warning, "warning")}`),
      div("small", `Apart from ${number(findings.info)} info, ${number(findings.waived)} waived`)),
    total("Addresses held", number(held), useBar(addresses, held),
      div("small", USES.map((use) => `${number(addresses[use])} ${use}`).join(", "))),
    hasPools && poolsTotal(total),
    fullest && total("Fullest subnet", `${percent(fullest)} used`,
      div("small", searchLink(fullest.name || fullest.id, "subnets", fullest.id)),
      div("small", `${number(sum(report.subnets, (each) => each.free_addresses))} free in ${counted(report.subnets.length, "subnet")}`)),
    theirs.nodes && total("Held by aws-node", number(theirs.held),
      div("small", `for ${counted(theirs.pods, "pod")} on ${counted(theirs.nodes, "node")}; vpcnet would hold ${number(theirs.projected)}`)),
  ].filter(Boolean));
}
