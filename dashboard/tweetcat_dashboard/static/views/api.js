// The HTTP API's reference, drawn from its OpenAPI document.
import { Table } from "../components/data.js";
import { Card, Heading, MoreLink, renderBackticks } from "../components/layout.js";
import { Resource } from "../components/resource.js";
import { getOpenApiDocument } from "../lib/api.js";
import { makeTextFromTerms } from "../lib/example-texts.js";
import { html, useRef } from "../lib/preact.js";
import { useResource } from "../lib/resource.js";
import { getToken } from "../lib/session.js";
import { useStatus } from "../lib/status.js";

export function ApiView() {
  const reference = useResource(getOpenApiDocument, {}, 5000);
  const renderOperations = ({ paths, components }) =>
    Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(
        ([method, operation]) =>
          html`<${Operation} method=${method} path=${path} operation=${operation} schemas=${components.schemas} />`,
      ),
    );
  return html`
    <${Heading} title="HTTP API" lead="Everything on these pages comes from it.">
      <${MoreLink} href="openapi.json">OpenAPI document<//>
    <//>
    <${Card} title="Label a text"><${ExampleCommand} /><//>
    <${Card} title="Reference" note=${renderBackticks("A refusal is a 4xx whose `detail` names the cause.")}>
      <div class="operations"><${Resource} resource=${reference}>${renderOperations}<//></div>
    <//>
  `;
}

function ExampleCommand() {
  const { model } = useStatus();
  const cachedText = useRef(null);
  const resource = useResource(async () => (cachedText.current ??= model && (await makeTextFromTerms())), {}, 5000);
  const url = new URL("v1/classify", location.href);
  const tokenLine = getToken() ? `  -H "Authorization: Bearer $TWEETCAT_API_TOKEN" \\\n` : "";
  const formatCommand = (text) => `curl ${url} \\\n${tokenLine}  --json '{"texts": ["${text ?? "Your text"}"]}'`;
  return html`
    <${Resource} resource=${resource}>
      ${(text) => html`<pre tabindex="0">${formatCommand(text)}</pre>`}
    <//>
  `;
}

function Operation({ method, path, operation: { summary, description, parameters, requestBody, responses }, schemas }) {
  function renderBody(title, message) {
    const schema = message?.content?.["application/json"]?.schema;
    return (
      schema &&
      html`
        <h3>${title}</h3>
        <pre tabindex="0">${formatSchema(schema, schemas)}</pre>
      `
    );
  }
  const renderMeaning = (parameter) => html`
    ${renderBackticks(parameter.description)}
    <small>${formatSchema(parameter.schema, schemas).replace(" | null", "")}</small>
  `;
  const columns = [
    [
      "Parameter",
      ({ name, required }) => html`
        <code>${name}</code>
        ${required && html`<small>required</small>`}
      `,
    ],
    ["Meaning", renderMeaning],
  ];
  return html`
    <details>
      <summary>
        <b>${method.toUpperCase()}</b>
        <code>${path}</code>
        <span>${summary}</span>
      </summary>
      <p>${renderBackticks(description)}</p>
      ${parameters && html`<${Table} columns=${columns} rows=${parameters} />`}
      ${renderBody("Request", requestBody)} ${renderBody("Response", responses[200])}
    </details>
  `;
}

/** Formats a JSON Schema in the shape of the JSON that it describes. */
function formatSchema(schema, schemas, indent = "") {
  const formatChild = (child) => formatSchema(child, schemas, indent);
  if (schema.$ref) return formatChild(schemas[schema.$ref.split("/").pop()]);
  if (schema.anyOf) return schema.anyOf.map(formatChild).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(formatChild).join(", ")}]`;
  if (schema.items) return `[${formatChild(schema.items)}, …]`;
  if (!schema.properties) return schema.format ?? schema.type ?? "any";
  const lines = Object.entries(schema.properties).map(
    ([name, child]) => `${indent}  "${name}": ${formatSchema(child, schemas, `${indent}  `)}`,
  );
  return `{\n${lines.join(",\n")}\n${indent}}`;
}
