// Reads what `packing.py` put into the page.

import { byId } from "./dom.js";

const unpacked = new Map();

/** The data in a script element. It is unpacked once, when it is first asked for. */
export function unpack(id) {
  if (!unpacked.has(id)) unpacked.set(id, gunzipJson(byId(id).textContent));
  return unpacked.get(id);
}

/** A run's messages and tools, with their texts looked up. */
export function withTexts(conversation, texts) {
  const messages = conversation.messages.map(({ text, reasoning, calls = [], ...rest }) => ({
    ...rest,
    text: texts[text],
    reasoning: texts[reasoning],
    calls: calls.map((call) => ({ ...call, arguments: texts[call.arguments] })),
  }));
  return { messages, tools: texts[conversation.tools] };
}

function gunzipJson(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
