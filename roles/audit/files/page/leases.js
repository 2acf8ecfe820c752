// Which node and container hold an address. The table stays empty until something is asked.

const leasesByNode = new Map();

// Made on first use, so that a page with many leases opens without this work.
function leasesOf(node) {
  if (!leasesByNode.has(node)) {
    leasesByNode.set(node, (node.leases ?? []).map((lease) => ({ lease, node, range: rangeOf(lease.address) })));
  }
  return leasesByNode.get(node);
}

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
    return [div("quiet", `This report has ${counted(count, "lease")} on ${counted(listed.length, "node")}. `,
      count && searchLink("List them all", "leases", "0.0.0.0/0")), ...(leftOut ? gaps : [])];
  }
  const [first, last] = search.ranges.length === 1 ? search.ranges[0] : [0, 1];
  if (first === last && shown.length) {
    return shown.map(({ lease, node }) => div("", `${lease.address} is held by `, element("b", "", lease.name), " on ",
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
  items: ({ words, nodes, ranges }) => (words.length + nodes.length + ranges.length ? report.nodes.flatMap(leasesOf) : []),
  words: ({ lease, node }) =>
    [lease.address, lease.name, lease.container_id, lease.kind, lease.eni, lease.lost ? "lost" : "", node.name, node.instance_id],
  nodes: ({ node }) => [node.name],
  holds: (item, range) => within(item.range, range),
  answer: leaseSentences,
  columns: [
    { name: "address", title: "Address", key: ({ range }) => range[0],
      cell: ({ lease }) => [div("", lease.address), lease.lost && badge("error", "lost")] },
    { name: "holder", title: "Held by", key: ({ lease }) => lease.name,
      cell: ({ lease }) => [div("", lease.name),
        div("small", lease.kind === "named" ? "named lease" : "container ",
          lease.container_id && span("code", lease.container_id.replace(/^([0-9a-f]{12})[0-9a-f]{52}$/, "$1")))] },
    { name: "node", title: "Node", key: ({ node }) => node.name,
      cell: ({ node }) => [searchLink(node.name, "nodes", onNode(node.name)),
        div("small", joined(node.instance_id, node.account, node.zone)), ageNote(node.audited_at)] },
    { name: "eni", title: "ENI", key: ({ lease }) => lease.eni ?? "", cell: ({ lease }) => [lease.eni && span("code", lease.eni)] },
    { name: "since", title: "Since", falling: true, key: ({ lease }) => Date.parse(lease.since) || 0,
      cell: ({ lease }) => [lease.since ? moment(lease.since) : "not known"] },
  ],
});
