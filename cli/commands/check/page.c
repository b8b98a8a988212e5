#include "page.h"

#include "fault.h"
#include "plot.h"
#include "support/html.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <stdlib.h>

#define TENSOR "<code>{name}</code> <span class='dim'>{dtype}[{shape}]</span>"
#define ERROR_HEADINGS "<th class='n'>mean error<th class='n'>99th percentile<th class='n'>maximum<th class='n'>allowed"
#define ERROR_CELLS "<td class='n'>{~mean_error}<td class='n'>{~p99_error}<td class='n'>{~max_error}"

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<style>\n"
    ":root{color-scheme:light dark;--paper:#fff;--ink:#1c2126;--dim:#5c6670;--rule:#e1e5e9;--box:#f5f7f9;"
    "--ok:#17733a;--bad:#c4231c;--own:#1663c7;--sum:#c77700}\n"
    "@media(prefers-color-scheme:dark){:root{--paper:#14181c;--ink:#e4e8ec;--dim:#9aa5b0;--rule:#2e363e;--box:#1d2329;"
    "--ok:#5ccb85;--bad:#ff7a70;--own:#6cb0ff;--sum:#e8ac4a}}\n"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em;"
    "background:var(--paper);color:var(--ink);overflow-wrap:anywhere}\n"
    "h1{font-size:1.6em;margin:0 0 .4em}h2{font-size:1.15em;margin:1.8em 0 .4em}p{margin:.4em 0}\n"
    "code,pre{font:13px ui-monospace,monospace}pre{white-space:pre-wrap;background:var(--box);padding:.7em}\n"
    "table{border-collapse:collapse;width:100%}th{color:var(--dim);font-weight:500}\n"
    "td,th{text-align:left;vertical-align:top;padding:.3em 1em .3em 0;border-bottom:1px solid var(--rule)}\n"
    ".n{text-align:right;font-variant-numeric:tabular-nums}th,.n,td.ok,td.fail{white-space:nowrap}\n"
    ".dim{color:var(--dim)}.ok{color:var(--ok)}.fail{color:var(--bad);font-weight:600}\n"
    "summary{cursor:pointer;margin-top:1em}svg{width:100%}svg text{font-size:12px;fill:var(--dim)}\n"
    ".grid{stroke:var(--rule)}.stem{stroke:var(--sum);opacity:.25}path.limit{stroke:var(--ink);stroke-dasharray:6 4}\n"
    "path.mark{stroke:var(--bad)}svg text.mark{fill:var(--bad);font-weight:600}\n"
    ".own{fill:var(--own);background:var(--own)}.bad{fill:var(--bad);background:var(--bad)}\n"
    ".sum{fill:transparent;stroke:var(--sum);stroke-width:1.4;border:1.5px solid var(--sum)}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:0 1.5em;font-size:13px}\n"
    "i{display:inline-block;width:8px;height:8px;border-radius:50%;margin-right:.5em}\n"
    "i.limit{width:22px;height:4px;border-radius:0;border-top:1px dashed}\n</style>\n";

static void start_row(FILE *page, const cJSON *judged) {
    fputs(cJSON_IsTrue(field(judged, "passed")) ? "<tr><td class='ok'>ok" : "<tr><td class='fail'>FAIL", page);
}

static void put_session(FILE *page, const char *label, const cJSON *session) {
    if (!cJSON_IsObject(session)) {
        return;
    }
    fprintf(page, "<p><span class='dim'>%s</span> ", label);
    const cJSON *backend = NULL;
    cJSON_ArrayForEach(backend, field(session, "backends")) {
        html_fill(page, "<b>{name}</b> ({device}, {arithmetic}), ", backend);
    }
    fputs(cJSON_IsTrue(field(session, "reproducible")) ? "reproducible, " : "", page);
    html_fill(page, "precision {precision}, lowering {lowering}</p>\n", session);
}

static void put_heading(FILE *page, const cJSON *report) {
    bool passed = cJSON_IsTrue(field(report, "passed"));
    html_fill(page, "<title>miai check: {name}</title>\n<h1>{name}: ", field(report, "model"));
    const char *failure = *text_field(report, "inconclusive") ? "inconclusive" : "failed";
    fprintf(page, "<span class='%s'>%s</span></h1>\n", passed ? "ok" : "fail", passed ? "passed" : failure);
    put_session(page, "Tested", field(report, "session"));
    put_session(page, "Against", field(report, "against"));
    fputs("<p><span class='dim'>Inputs</span> ", page);
    const cJSON *input = NULL;
    cJSON_ArrayForEach(input, field(report, "inputs")) {
        html_fill(page, input->next ? TENSOR ", " : TENSOR, input);
    }
    fputs("</p>\n", page);
    if (*text_field(report, "inconclusive")) {
        html_fill(page, "<p class='fail'>This check could not have failed: {inconclusive}.</p>\n", report);
    }
    if (field(report, "crash")) {
        html_fill(page, "<p class='fail'>In this model {message}.</p>\n", field(report, "crash"));
    }
    if (*text_field(report, "judged_by_steps")) {
        html_fill(page, "<p>{judged_by_steps}, so each step was compared too.</p>\n", report);
    }
    if (field(report, "run_failure")) {
        html_fill(page, "<p class='fail'>Only the tested side's run failed: {run_failure}.</p>\n", report);
    }
    if (*text_field(report, "not_finite")) {
        html_fill(page, "<p class='fail'>The model declares it finite, but {not_finite}.</p>\n", report);
    }
    if (*text_field(report, "stray_write")) {
        html_fill(page, "<p class='fail'>The backend wrote {stray_write}.</p>\n", report);
    }
}

static void put_worst(FILE *page, const cJSON *comparison) {
    html_fill(page, "{mismatch_count} of {element_count} elements of <code>{name}</code> differ. ", comparison);
    html_fill(page,
              "The worst, at [{index}], is <b>{actual}</b> <code class='dim'>{actual_bits}</code> "
              "and should be <b>{expected}</b> <code class='dim'>{expected_bits}</code>.",
              field(comparison, "worst"));
}

static void put_fault(FILE *page, const cJSON *fault) {
    fputs("<table><tr><th>node<th>op<th>inputs<th>output\n", page);
    const cJSON *node = NULL;
    cJSON_ArrayForEach(node, field(fault, "nodes")) {
        html_fill(page, "<tr><td><code class='fail'>{name}</code><td>{op}<td>", node);
        const cJSON *input = NULL;
        cJSON_ArrayForEach(input, field(node, "inputs")) {
            html_fill(page, TENSOR "<br>", input);
        }
        html_fill(page, "<td>" TENSOR "\n", field(node, "output"));
    }
    fputs("</table>\n", page);
    if (cJSON_GetArraySize(field(fault, "kernels")) > 0) {
        html_fill(page, "<p><span class='dim'>Kernel</span> <code>{kernels}</code></p>\n", fault);
    }
    if (*text_field(fault, "stray_write")) {
        html_fill(page, "<p>The backend wrote {stray_write}.</p>\n", fault);
    }
    if (cJSON_IsFalse(field(field(fault, "output"), "passed"))) {
        fputs("<p>", page);
        put_worst(page, field(fault, "output"));
        fputs("</p>\n", page);
    }
}

static void put_steps(FILE *page, const cJSON *groups) {
    fputs("<details><summary>Each step</summary>\n<table><tr><th><th class='n'>depth<th>nodes<th>kernel"
          "<th class='n'>local<th class='n'>accumulated\n",
          page);
    int depth = 0;
    for (const cJSON *group = groups->child; group; group = group->next) {
        start_row(page, group);
        fprintf(page, "<td class='n'>%d<td>", depth++);
        const cJSON *node = NULL;
        cJSON_ArrayForEach(node, field(group, "nodes")) {
            html_fill(page, "<code>{name}</code> <span class='dim'>{op}</span><br>", node);
        }
        html_fill(page, "<td>{kernel}<td class='n'>{~local_error}<td class='n'>{~accumulated_error}\n", group);
    }
    fputs("</table></details>\n", page);
}

static void put_localisation(FILE *page, const cJSON *localisation) {
    fprintf(page, "<h2>Verdict</h2>\n<p>%s</p>\n", explain_verdict(localisation));
    if (blamed_nodes(localisation)) {
        put_fault(page, blamed_nodes(localisation));
    }
    if (field(localisation, "reproducer")) {
        html_fill(page, "<pre>{rerun}</pre>\n", field(localisation, "reproducer"));
    }
    if (cJSON_GetArraySize(field(localisation, "groups")) > 0) {
        fputs("<h2>Error against depth</h2>\n<p class='dim'>The largest error in each step's result, "
              "as a share of that result's scale.</p>\n",
              page);
        check_plot_write(page, localisation, number_field(localisation, "tolerance"));
        put_steps(page, field(localisation, "groups"));
    }
}

static void put_outputs(FILE *page, const cJSON *outputs, const char *heading) {
    if (cJSON_GetArraySize(outputs) == 0) {
        return;
    }
    fprintf(page, "<h2>%s</h2>\n<table><tr><th><th>output" ERROR_HEADINGS "\n", heading);
    const cJSON *output = NULL;
    cJSON_ArrayForEach(output, outputs) {
        start_row(page, output);
        html_fill(page, "<td>" TENSOR, output);
        if (field(output, "actual_shape")) {
            html_fill(page, "<br><small>its shape is [{actual_shape}]</small>", output);
        } else if (cJSON_IsFalse(field(output, "passed"))) {
            html_fill(page, "<br><small>at [{index}]: {actual}, should be {expected}</small>", field(output, "worst"));
        }
        html_fill(page, ERROR_CELLS "<td class='n'>{~allowed_error}\n", output);
    }
    fputs("</table>\n", page);
}

static void put_metrics(FILE *page, const cJSON *metrics, const char *mode) {
    if (!cJSON_IsObject(field(cJSON_GetArrayItem(metrics, 0), mode))) {
        return;
    }
    fprintf(page, "<h2>Metrics, %s</h2>\n<table><tr><th><th>metric" ERROR_HEADINGS "\n", mode);
    for (const cJSON *metric = metrics->child; metric; metric = metric->next) {
        const cJSON *errors = field(metric, mode);
        if (cJSON_IsNumber(field(metric, "limit"))) {
            start_row(page, errors);
        } else {
            fputs("<tr><td>", page);
        }
        html_fill(page, *text_field(metric, "unit") ? "<td>{name} <span class='dim'>{unit}</span>" : "<td>{name}",
                  metric);
        if (field(errors, "changed_count")) {
            html_fill(page, "<br><small>another choice in {changed_count} of {row_count} rows</small>", errors);
        }
        html_fill(page, ERROR_CELLS, errors);
        html_fill(page, "<td class='n'>{~limit}\n", metric);
    }
    fputs("</table>\n", page);
}

bool check_page_write(cli_job *job, const cJSON *report, const char *path) {
    cJSON *clean = cJSON_Duplicate(report, true);
    terminal_clean_report(clean);
    text_buffer buffer;
    FILE *page = text_buffer_open(&buffer);
    fputs(head, page);
    put_heading(page, clean);
    if (field(clean, "localisation")) {
        put_localisation(page, field(clean, "localisation"));
    }
    put_outputs(page, field(clean, "outputs"), "Outputs");
    put_outputs(page, field(field(clean, "unbatched"), "outputs"), "Outputs, unbatched");
    put_metrics(page, field(clean, "readouts"), "batched");
    put_metrics(page, field(clean, "readouts"), "unbatched");
    fputs("</html>\n", page);
    cJSON_Delete(clean);
    char *text = text_buffer_close(&buffer);
    bool written = job_write_text(job, path, text);
    free(text);
    return written;
}
