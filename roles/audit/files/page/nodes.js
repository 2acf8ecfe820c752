// The nodes: whether each is fine, and how its ENIs are used.

const findingsByNode = grouped(report.findings, (finding) => (isOfSubnet(finding) ? [] : [finding.node]));
const TONES = ["error", "warning", "info", "waived", "good"]; // the worst first

// Green is only for a node that was audited lately and has no finding that matters, waived or not.
// Advice matters when it fails the audit.
function standing(node) {
  const all = findingsByNode.get(node.name) ?? [];
  const serious = all.filter((finding) => finding.severity !== "info" || report.fail_on === "info");
  const open = serious.filter((finding) => !finding.waived);
  const waived = serious.filter((finding) => finding.waived);
  const state = (tone, text, ...notes) => ({ tone, text, note: joined(...notes), open: open.length, linked: all.length > 0 });
  const advice = all.length > serious.length && `${number(all.length - serious.length)} info`;
  const alsoWaived = waived.length && `${number(waived.length)} waived`;
  if (node.status === "not_audited") return state("warning", "not audited", alsoWaived);
  if (node.status === "in_transition") return state("waived", "in transition");
  if (open.length) return state(open[0].severity, counted(open.length, "finding"), alsoWaived, advice);
  if (waived.length) return state("waived", alsoWaived, `worst: ${waived[0].severity}`, advice);
  const isOld = daysOld(node.audited_at) > 0;
  return state(isOld ? "waived" : "good", node.cni === "aws-node" ? "aws-node" : isOld ? "was as declared" : "as declared", advice);
}

function nodeState(node) {
  const { tone, text, note, linked } = standing(node);
  return [linked ? searchLink(badge(tone, text), "findings", onNode(node.name)) : badge(tone, text), div("small", note)];
}

function nodeWords(node) {
  const { tone, text, note } = standing(node);
  return [node.name, node.status, text, note, tone === "error" || tone === "warning" ? tone : "", node.cni, node.mode, node.instance_id,
    node.instance_type, node.account, node.region, node.zone, ...node.enis.flatMap((eni) => [eni.id, eni.subnet_id]),
    ...namedPools(node).flatMap(([name, pool]) => [name, ...pool.security_groups, ...pool.subnets, ...pool.namespaces])];
}

// A line for each named pool, since one without an ENI has no bar.
function poolLines(node) {
  return namedPools(node).map(([name, pool]) => div("small",
    searchLink(name, "leases", `${onNode(node.name)} ${inPool(name)}`), pool.removed ? " (removed): " : ": ",
    joined(`${number(pool.leased)} leased`, pool.security_groups.join(", "))));
}

function eniBars(node) {
  const scale = Math.max(...node.enis.map((eni) => sum(USES, (use) => eni[use])));
  return div("enis", ...node.enis.map((eni) => {
    const place = eni.device === null ? "–" : eni.network_card ? `${eni.network_card}.${eni.device}` : eni.device;
    const counts = eni.role === "foreign" ? "not ours" : USES.map((use) => eni[use]).join(" / ");
    const pool = namedPools(node).length > 0 && eni.pool;
    const title = joined(eni.id, eni.role, pool, eni.subnet_id, USES.map((use) => `${eni[use]} ${use}`).join(", "));
    return Object.assign(div("eni", useBar(eni, scale), div("small", `#${place}: ${counts}`), pool && div("small", pool)), { title });
  }));
}

function useCount(node, use) {
  if (!node.cni) return "–";
  return use === "leased" && node.leased ? searchLink(number(node.leased), "leases", onNode(node.name)) : number(node[use]);
}

new Listing("nodes", {
  noun: "node", size: 25, printed: 1000,
  items: () => report.nodes,
  words: nodeWords,
  nodes: (n) => [n.name],
  pools: (n) => Object.keys(poolsOf(n)),
  // An inventory may name its hosts by address.
  holds: (n, range) => [...rangesIn(n.name), ...leasesOf(n).flatMap((each) => each.ranges)].some((held) => within(held, range)),
  columns: [
    { name: "node", title: "Node", key: (n) => n.name,
      cell: (n) => [div("", n.name), div("small", joined(n.instance_id, n.instance_type, n.zone))] },
    { name: "state", title: "State", key: (n) => TONES.indexOf(standing(n).tone) + 1 / (2 + standing(n).open), cell: nodeState },
    { name: "audited", title: "Audited", key: (n) => Date.parse(n.audited_at),
      cell: (n) => [ageNote(n.audited_at) || div("small", moment(n.audited_at))] },
    ...USES.map((use) => (
      { name: use, title: use[0].toUpperCase() + use.slice(1), falling: true, key: (n) => n[use], cell: (n) => [useCount(n, use)] })),
    { name: "enis", title: "ENIs by device", falling: true, key: (n) => n.enis.length,
      cell: (n) => [eniBars(n), ...poolLines(n), n.projected !== null && div("small", `vpcnet would hold ${number(n.projected)}`)] },
  ],
});
