// Which node and container hold an address. The table stays empty until something is asked.

// These are made on first use, so that a page with many leases opens without this work.
const leasesByNode = new Map();
let leasesByAddress = null;

function leasesOf(node) {
  if (!leasesByNode.has(node)) {
    leasesByNode.set(node, (node.leases ?? []).map(([address, name, kind, containerId, eni, since, lost, pool, ...others]) => {
      const addresses = [address, ...others];
      const ranges = addresses.map(rangeOf);
      return { addresses, name, kind, containerId, eni, since, lost, pool, node, ranges, place: Number(ranges[0][0]) };
    }));
  }
  return leasesByNode.get(node);
}
const allLeases = () => (leasesByAddress ??= report.nodes.flatMap(leasesOf).sort((a, b) => a.place - b.place));

function leaseSentences(search, shown, typed) {
  const among = search.nodes.length ? report.nodes.filter((node) => search.nodes.includes(node.name.toLowerCase())) : report.nodes;
  const listed = among.filter((node) => node.leases);
  const leftOut = among.filter((node) => node.leases_left_out).length;
  const unknown = among.filter((node) => !node.leases && !node.leases_left_out && (node.cni || node.status !== "audited")).length;
  const gaps = [
    leftOut && `The leases of ${counted(leftOut, "node")} were left out of this report, because vpcnet_audit_leases is false.`,
    unknown && `The leases of ${counted(unknown, "node")} are not known: they could not be read, or an older release wrote the report.`,
  ].filter(Boolean).map((text) => div("quiet", text));
  if (!listed.length && gaps.length) return gaps;
  if (!typed.trim()) {
    const count = sum(listed, (node) => node.leases.length);
    const hasIpv6 = listed.some((node) => node.leases.some(([address]) => address.includes(":")));
    return [div("quiet", `This report has ${counted(count, "lease")} on ${counted(listed.length, "node")}. `,
      count && searchLink("List them all", "leases", hasIpv6 ? "0.0.0.0/0 ::/0" : "0.0.0.0/0")), ...(leftOut ? gaps : [])];
  }
  const [first, last] = search.ranges.length === 1 ? search.ranges[0] : [0, 1];
  if (first === last && shown.length) {
    return shown.map(({ addresses, ranges, name, node }) => div("",
      `${addresses[ranges.findIndex((each) => each[0] === first)]} is held by `, element("b", "", name), " on ",
      element("b", "", node.name), `, as of ${moment(node.audited_at)}.`));
  }
  if (shown.length) return gaps;
  const around = first === last ? report.subnets.filter((subnet) => within([first, last], rangeOf(subnet.cidr))) : [];
  return [
    div("", `No lease in this report matches ${typed.trim()}.`, ...around.map((subnet) =>
      span("", " The address lies in ", searchLink(subnet.name || subnet.id, "subnets", subnet.id), "."))),
    ...gaps,
  ];
}

new Listing("leases", {
  noun: "lease", size: 20, printed: 1000, order: "address",
  items: ({ words, nodes, pools, ranges }) => (words.length + nodes.length + pools.length + ranges.length ? allLeases() : []),
  words: (l) => [...l.addresses, l.name, l.containerId, l.kind, l.eni, l.lost ? "lost" : "", l.node.name, l.node.instance_id,
    hasPools ? l.pool : ""],
  pools: (l) => [l.pool],
  nodes: (l) => [l.node.name],
  holds: (l, range) => l.ranges.some((each) => within(each, range)),
  answer: leaseSentences,
  columns: [
    { name: "address", title: "Address", key: (l) => l.place,
      cell: (l) => [...l.addresses.map((address) => div("", address)), l.lost && badge("error", "lost")] },
    { name: "holder", title: "Held by", key: (l) => l.name,
      cell: (l) => [div("", l.name), div("small", l.kind === "named" ? "named lease" : "container ", span("code", l.containerId))] },
    { name: "node", title: "Node", key: (l) => l.node.name,
      cell: ({ node }) => [searchLink(node.name, "nodes", onNode(node.name)),
        div("small", joined(node.instance_id, node.account, node.zone)), ageNote(node.audited_at)] },
    { name: "eni", title: "ENI", key: (l) => l.eni ?? "", cell: (l) => [l.eni && span("code", l.eni), poolLink(l.pool, "leases")] },
    { name: "since", title: "Since", falling: true, key: (l) => Date.parse(l.since) || 0,
      cell: (l) => [l.since ? moment(l.since) : "not known"] },
  ],
});
