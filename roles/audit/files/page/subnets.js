// The subnets: how full each is, who uses it, and the map of its /28s.

const CONSUMERS = {
  pool: "Pool of fleet", operator: "Own ENIs of fleet", aws_node: "aws-node", instance: "Instances",
  service: "AWS service", other: "Others",
};
const CELL_STATES = {
  free: "free", unknown: "may be in use by another account", partly_used: "single addresses", prefix: "a prefix", reserved: "reserved",
};
const consumerName = ({ kind, name }) => `${CONSUMERS[kind] ?? kind} ${name}`.trim();
const nodesIn = (subnet) => nodesBySubnet.get(subnet.id) ?? [];
const isLow = (subnet) => subnet.threshold !== null && subnet.used_percent >= subnet.threshold;

// EC2 counts the addresses of other accounts, but does not say where they are. A slice of release 0.1.0 lacks
// their number, and shows them only by having fewer free /28s than empty ones.
const hasUnseen = (subnet) =>
  (subnet.unseen_addresses ?? sum(subnet.cells, (cell) => cell.state === "free") - subnet.free_prefixes) > 0;

function subnetMap(subnet) {
  const doubtful = hasUnseen(subnet);
  const cells = subnet.cells.map((cell) => {
    const state = cell.state === "free" && doubtful ? "unknown" : cell.state;
    const made = element("i", state);
    made.title = `${cell.cidr}: ${CELL_STATES[state]}${state === "partly_used" ? `, ${cell.used} of 16` : ""}`;
    if (state === "partly_used") made.style.setProperty("--fill", `${30 + (70 * cell.used) / 16}%`);
    return made;
  });
  const map = div(cells.length > 256 ? "cells dense" : "cells", ...cells);
  const tally = [...grouped(cells, (cell) => [cell.className])].map(([state, all]) => `${CELL_STATES[state]}: ${all.length}`);
  map.setAttribute("role", "img");
  map.setAttribute("aria-label", `The /28s of ${subnet.cidr}. ${tally.join("; ")}.`);
  return [map, !subnet.reservations_read && div("small", "Its CIDR reservations were not read.")];
}

function subnetUsers(subnet) {
  const addresses = (count) => counted(count, "address", "addresses");
  const user = (name, amount) => element("li", "", span("", name), " ", span("small", amount));
  const unseen = `Not visible to this account${subnet.reservations_read ? "" : ", or reserved"}`;
  return [element("ul", "users",
    ...subnet.consumers.map((each) => user(consumerName(each), `${addresses(each.addresses)} on ${counted(each.enis, "ENI")}`)),
    hasUnseen(subnet) && user(unseen, subnet.unseen_addresses ? addresses(subnet.unseen_addresses) : "number not known"))];
}

function subnetUse(subnet) {
  return [
    div("", isLow(subnet) ? badge("warning", `${percent(subnet)}, low`) : element("b", "", percent(subnet))),
    bar([[isLow(subnet) ? "cooling" : "leased", subnet.used_percent]], 100),
    div("small", subnet.limited_by === "prefixes" ? "of its /28s" : "of its addresses"),
  ];
}

new Listing("subnets", {
  noun: "subnet", size: 6, printed: 100, order: "-used",
  items: () => report.subnets,
  words: (s) => [s.name, s.id, s.cidr, s.zone, s.vpc_id, isLow(s) ? "low" : "", ...s.consumers.map(consumerName)],
  nodes: (s) => nodesIn(s).map((node) => node.name),
  pools: (s) => nodesIn(s).flatMap((node) => [
    ...node.enis.filter((eni) => eni.subnet_id === s.id).map((eni) => eni.pool),
    ...namedPools(node).filter(([, pool]) => pool.subnets.includes(s.id)).map(([name]) => name)]),
  holds: (s, range) => overlap(rangeOf(s.cidr), range),
  columns: [
    { name: "subnet", title: "Subnet", key: (s) => s.name || s.id,
      cell: (s) => [element("h3", "", joined(s.name, s.cidr)), div("small", joined(s.id, s.zone)),
        div("small", searchLink(counted(nodesIn(s).length, "node"), "nodes", s.id), " · ", searchLink("leases", "leases", s.cidr)),
        ageNote(s.read_at)] },
    { name: "used", title: "Used", falling: true, key: (s) => s.used_percent, cell: subnetUse },
    { name: "free", title: "Free", key: (s) => s.free_addresses,
      cell: (s) => [div("", counted(s.free_addresses, "address", "addresses")),
        div("small", `${hasUnseen(s) && s.reservations_read && s.free_prefixes ? "at most " : ""}${counted(s.free_prefixes, "whole /28")}`)] },
    { name: "users", title: "Used by", cell: subnetUsers },
    { name: "map", title: "Map", cell: subnetMap },
  ],
});
