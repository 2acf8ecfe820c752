// What a person types into a search field. A range of addresses is its first and its last, as numbers.
// Those of IPv6 are BigInts, and start where those of IPv4 end.

const ADDRESSES = /(?:(?<![\d.])\d+\.\d+\.\d+\.\d+|(?<![\w:])(?:[0-9a-f]*:){2,7}[0-9a-f]*)(?:\/\d+)?/g;
// A port or a comma may come along when an address is copied from a log.
const TYPED_ADDRESS = /^(\d+\.\d+\.\d+\.\d+(?:\/\d+)?)(?::\d+)?[,;.]?$/;
const TYPED_IPV6 = /^\[?((?=.*::|(?:.*:){7})[0-9a-f:]+(?:\/\d+)?)(?:\](?::\d+)?)?[,;.]?$/;
// The page has the first 12 digits of a container's id, as the runtimes print it.
const LONG_ID = /^([0-9a-f]{12})[0-9a-f]{52}$/;
const TERMS = /(node:|pool:)?(?:"((?:[^"\\]|\\.)+)"|(\S+))/g;

// Null for what only looks like an address or a CIDR.
function rangeOf(text) {
  if (text.includes(":")) return ipv6RangeOf(text);
  const [address, length = 32] = text.split("/");
  const octets = address.split(".").map(Number);
  if (length > 32 || octets.some((octet) => octet > 255)) return null;
  const size = 2 ** (32 - length);
  const value = octets.reduce((high, octet) => high * 256 + octet);
  return [value - (value % size), value - (value % size) + size - 1];
}
function ipv6RangeOf(text) {
  const [address, length = 128] = text.split("/");
  if (length > 128 || !URL.canParse(`http://[${address}]`)) return null;
  const [head, tail = []] = address.split("::").map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  const size = 1n << BigInt(128 - length);
  const start = BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`) / size * size + (1n << 32n);
  return [start, start + size - 1n];
}
const within = (inner, outer) => outer[0] <= inner[0] && inner[1] <= outer[1];
const overlap = (one, other) => one[0] <= other[1] && other[0] <= one[1];
const rangesIn = (text) => (text.match(ADDRESSES) || []).map(rangeOf).filter(Boolean);

const quoted = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
const onNode = (name) => `node:${/[\s"\\]/.test(name) ? quoted(name) : name}`;
const inPool = (name) => `pool:${name}`;

// Fields are searched as one text with a line for each, so a word in quotes is looked for as a whole line.
const searchText = (fields) => `\n${fields.join("\n")}\n`.toLowerCase();

function parseSearch(typed) {
  const search = { words: [], nodes: [], pools: [], ranges: [], invalid: [] };
  for (const [, field, inQuotes, bare] of typed.toLowerCase().matchAll(TERMS)) {
    const text = bare ?? inQuotes.replace(/\\(.)/g, "$1");
    const address = (bare?.match(TYPED_ADDRESS) ?? bare?.match(TYPED_IPV6))?.[1];
    if (field === "node:") search.nodes.push(text);
    else if (field) search.pools.push(text);
    else if (!address) search.words.push(bare?.replace(LONG_ID, "$1") ?? `\n${text}\n`);
    else if (rangeOf(address)) search.ranges.push(rangeOf(address));
    else search.invalid.push(address);
  }
  return search;
}
