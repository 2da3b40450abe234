// Usage: DATABASE query STATEMENT | DATABASE export ID | DATABASE delete ID
// Each does what `opencode db`, `opencode export` or `opencode session delete` does.
import { Database } from "bun:sqlite"
import { writeFileSync } from "node:fs"

type Row = Record<string, any>

const [file, verb, operand] = process.argv.slice(1)
const db = new Database(file, { readwrite: true, create: false })
db.run("PRAGMA busy_timeout = 5000; PRAGMA foreign_keys = ON")

const rows = (statement: string, ...values: string[]): Row[] => db.query(statement).all(...values) as Row[]
const print = (text: string): void => writeFileSync(1, text)

// A chat is whole in these columns. With any others, only OpenCode knows what it is.
const known: Record<string, string> = {
  session: `id project_id workspace_id parent_id slug directory path title version share_url summary_additions
    summary_deletions summary_files summary_diffs metadata cost tokens_input tokens_output tokens_reasoning tokens_cache_read
    tokens_cache_write revert permission agent model time_created time_updated time_compacting time_archived`,
  message: "id session_id time_created time_updated data",
  part: "id message_id session_id time_created time_updated data",
}

function checkColumns(): void {
  for (const [table, columns] of Object.entries(known)) {
    const found = rows("SELECT name FROM pragma_table_info(?) ORDER BY name", table).map((column) => column.name)
    if (found.join() !== columns.split(/\s+/).sort().join()) throw new Error(`the table ${table} has other columns`)
  }
}

function infoOf(session: Row): Row {
  const s = Object.fromEntries(Object.entries(session).filter(([, value]) => value !== null))
  const parsed = (text?: string): unknown => (text ? JSON.parse(text) : undefined)
  const summary = { additions: s.summary_additions ?? 0, deletions: s.summary_deletions ?? 0, files: s.summary_files ?? 0 }
  const summarised = (s.summary_additions ?? s.summary_deletions ?? s.summary_files) !== undefined
  return {
    id: s.id, slug: s.slug, projectID: s.project_id, workspaceID: s.workspace_id, directory: s.directory, path: s.path,
    parentID: s.parent_id, title: s.title, agent: s.agent, model: parsed(s.model), version: s.version,
    summary: summarised ? { ...summary, diffs: parsed(s.summary_diffs) } : undefined,
    cost: s.cost,
    tokens: {
      input: s.tokens_input, output: s.tokens_output, reasoning: s.tokens_reasoning,
      cache: { read: s.tokens_cache_read, write: s.tokens_cache_write },
    },
    share: s.share_url ? { url: s.share_url } : undefined,
    metadata: parsed(s.metadata), revert: parsed(s.revert), permission: parsed(s.permission),
    time: { created: s.time_created, updated: s.time_updated, compacting: s.time_compacting, archived: s.time_archived },
  }
}

function exportChat(id: string): void {
  checkColumns()
  const [session] = rows("SELECT * FROM session WHERE id = ?", id)
  if (!session) throw new Error("no such session")
  const indented = (value: Row, by: string): string => JSON.stringify(value, null, 2).replaceAll("\n", "\n" + by)
  const messages = rows("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", id)
  print(`{\n  "info": ${indented(infoOf(session), "  ")},\n  "messages": [`)
  for (const [i, message] of messages.entries()) {
    const parts = rows("SELECT id, session_id, data FROM part WHERE message_id = ? ORDER BY id", message.id).map(
      (part): Row => ({ ...JSON.parse(part.data), id: part.id, sessionID: part.session_id, messageID: message.id }))
    const info: Row = { ...JSON.parse(message.data), id: message.id, sessionID: id }
    print(`${i ? "," : ""}\n    ${indented({ info, parts }, "    ")}`)
  }
  print(messages.length ? "\n  ]\n}\n" : "]\n}\n")
}

// The chat's other rows go with these, by their foreign keys.
function deleteChat(id: string): void {
  checkColumns()
  for (const subagent of rows("SELECT id FROM session WHERE parent_id = ?", id)) deleteChat(subagent.id)
  rows("DELETE FROM session WHERE id = ?", id)
  rows("DELETE FROM event_sequence WHERE aggregate_id = ?", id)
}

if (verb === "query") print(JSON.stringify(rows(operand)))
if (verb === "export") db.transaction(exportChat)(operand)
if (verb === "delete") {
  db.transaction(deleteChat).immediate(operand)
  print(operand)
}
db.close()
