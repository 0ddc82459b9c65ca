"""Internal: the HTML page's style sheet. It is Python, since Ansible ships no other file with a module."""

from __future__ import annotations

STYLE = """
:root { --ink: #19212e; --soft: #5a6576; --line: #dde2e9; --wash: #f5f7fa; --colour: #5a6576;
  --good: #17693a; --bad: #b3202c; --warn: #835600; }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact; }
body { margin: 0 auto; max-width: 1180px; padding: 28px 28px 40px; color: var(--ink); background: #fff;
  font: 14px/1.45 Inter, system-ui, -apple-system, "Segoe UI", sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 24px; letter-spacing: -.02em; }
h2 { margin: 30px 0 10px; font-size: 18px; letter-spacing: -.01em; }
h3 { margin: 16px 0 8px; font-size: 14px; }
h3 .note { margin-left: 6px; }
p { margin: 4px 0 10px; }
a { color: #1f56b3; text-decoration: none; }
a:hover { text-decoration: underline; }
b, strong { font-weight: 600; }
code { padding: 1px 4px; border-radius: 4px; background: #edf0f5; font: 12px/1.6 ui-monospace, Menlo, monospace; }
.note, footer { color: var(--soft); font-size: 12.5px; font-weight: 400; }
.empty { padding: 12px 14px; border-radius: 8px; background: var(--wash); color: var(--soft); }
footer { margin-top: 32px; padding-top: 12px; border-top: 1px solid var(--line); }
nav { display: flex; flex-wrap: wrap; gap: 4px 20px; margin-top: 16px; font-size: 13px; }
section > h2, details > div { scroll-margin-top: 48px; }

.pass { color: var(--good); background: #e2f4e8; }
.fail { color: var(--bad); background: #fce9ea; }
.warn, .not_checked { color: var(--warn); background: #fdf2d4; }
.verdict { margin: 14px 0 12px; padding: 12px 16px; border-left: 4px solid; border-radius: 6px; }
.verdict strong { margin-right: 4px; font-size: 16px; }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 10px; }
.figures div { padding: 10px 14px; border: 1px solid var(--line); border-radius: 8px; color: var(--soft); }
.figures b { color: var(--ink); font-size: 22px; }
.figures span { display: block; font-size: 12.5px; }

.sheet { overflow-x: auto; border: 1px solid var(--line); border-radius: 8px; }
table { width: 100%; min-width: 720px; border-collapse: collapse; }
th, td { padding: 8px 12px; text-align: left; vertical-align: top; }
thead th { background: var(--wash); color: var(--soft); font-size: 12px; font-weight: 600; white-space: nowrap; }
tbody tr { border-top: 1px solid var(--line); break-inside: avoid; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.findings, .thirds, .pending, .queues, .evidence { table-layout: fixed; }
.findings th:nth-child(1) { width: 92px; }
.findings th:nth-child(2), .pending th:nth-child(1) { width: 16%; }
.findings th:nth-child(4) { width: 33%; }
.thirds th:nth-child(3), .pending th:nth-child(4) { width: 50%; }
.pending th:nth-child(3) { width: 70px; }
.badge { padding: 2px 8px; border-radius: 10px; font-size: 12px; font-weight: 600; white-space: nowrap; }
.critical { color: #fff; background: var(--bad); }
.high { color: var(--bad); background: #fce0e2; }
.medium { color: var(--warn); background: #fdf0cb; }
.low { color: var(--soft); background: #e9edf2; }

.named i { display: inline-block; width: 9px; height: 9px; margin-right: 5px; border-radius: 2px; }
.nodes { display: grid; grid-template-columns: repeat(auto-fill, minmax(var(--card), 1fr)); gap: 8px; }
.node { padding: 7px 9px; border: 1px solid var(--line); border-radius: 8px; font-size: 12px; break-inside: avoid; }
.node .title { display: flex; justify-content: space-between; gap: 6px; }
.node .title span { color: var(--soft); white-space: nowrap; }
.node.away { border: 1px dashed var(--bad); }
.node em { color: var(--bad); font-style: normal; font-weight: 600; }
.users div { display: flex; justify-content: space-between; gap: 4px; font-size: 11.5px; white-space: nowrap; }
.users .named { overflow: hidden; text-overflow: ellipsis; }
.gpus { position: relative; display: flex; height: 16px; margin: 5px -2px 5px 0; background: #e6eaf0; }
.gpus::after { content: ""; position: absolute; inset: 0; pointer-events: none;
  background: linear-gradient(to left, #fff 2px, transparent 2px) 0 0 / calc(100% / var(--gpus)) 100%; }

.queues th:nth-child(1) { width: 28%; }
.queues th.number { width: 96px; }
.queues td { padding-block: 4px; vertical-align: middle; font-size: 13px; }
.queues .root { background: #fafbfd; font-weight: 600; }
.bar { position: relative; height: 12px; border-radius: 2px; background: #edf0f5; }
.bar i { position: absolute; top: 0; left: 0; height: 100%; border-radius: 2px; }
.held { background: var(--colour); }
.waits { background: repeating-linear-gradient(135deg, var(--colour) 0 1.5px, transparent 1.5px 5px); }
.guarantee { background: var(--ink); }
.cap { background: var(--bad); }
.bar .guarantee, .bar .cap { top: -3px; width: 2px; height: 18px; box-shadow: 0 0 0 1px #fff; }
.bar .cap { margin-left: 3px; }
.key i { display: inline-block; width: 18px; height: 10px; margin: 0 6px -1px 0; }
.key .guarantee, .key .cap { width: 2px; height: 13px; }
.key span { margin-right: 16px; }

.sign { display: inline-block; width: 20px; border-radius: 4px; text-align: center;
  font-size: 12px; line-height: 20px; }
.sign.fail { color: #fff; background: var(--bad); }
.matrix td, .matrix thead th + th { width: 32px; padding: 3px 0; text-align: center; }
.matrix thead th { position: sticky; top: 0; vertical-align: bottom; }
.matrix thead span { margin: 8px 0 5px; writing-mode: vertical-rl; transform: rotate(180deg); display: inline-block; }
.matrix tbody th { min-width: 200px; padding-block: 3px; font-size: 13px; font-weight: 500; }
.matrix tbody tr:hover { background: var(--wash); }
summary { padding: 3px 0; cursor: pointer; }
details .sheet { margin: 4px 0 12px; }
.evidence td { padding-block: 5px; font-size: 13px; }
.evidence th:nth-child(1) { width: 40px; }
.evidence th:nth-child(2) { width: 42%; }

/* Without a scroll box of its own, the matrix keeps its titles in view. */
@media (min-width: 1180px) { .sheet { overflow: clip; } }
@media print {
  .users .named { white-space: normal; }
  body { padding: 0; font-size: 12px; }
  nav { display: none; }
  h2, h3, summary { break-after: avoid; }
  .sheet { overflow: visible; }
  table { min-width: 0; }
  details::details-content { content-visibility: visible; }
}
"""
