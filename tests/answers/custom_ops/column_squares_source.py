from tests.answers.custom_ops.cpp_loops import threaded
from tests.answers.variants import PASSES, keep

COLUMNS = """for (int64_t c = begin; c < end; c++) {
  float s = 0;
  for (int64_t r = 0; r < rows; r++) { float v = x[r * row_stride + c * column_stride]; s += v * v; }
  out[c] = s;
}"""
ZERO = "for (int64_t c = 0; c < columns; c++) out[c] = 0;\n"
ROWS = """for (int64_t r = begin; r < end; r++) for (int64_t c = 0; c < columns; c++) {
  float v = x[r * row_stride + c * column_stride];
  out[c] += v * v;
}"""
LOCKED = f"""std::vector<float> own(columns);
{ROWS.replace("out[", "own[")}
std::lock_guard<std::mutex> held(lock);
for (int64_t c = 0; c < columns; c++) out[c] += own[c];"""
SIGNATURE = """void column_squares(const float* x, float* out, int64_t rows, int64_t columns,
                    int64_t row_stride, int64_t column_stride)"""

for name, mistake, body in [
    ("by_columns", PASSES, threaded(COLUMNS, 16, "columns")),
    ("locked_partial_sums", PASSES, ZERO + "std::mutex lock;" + threaded(LOCKED, 16, "rows")),
    ("lessons_grain", "grain_too_large", threaded(COLUMNS, 32768, "columns")),
    ("grain_over_no_rows", "crashes", threaded(COLUMNS, "32768 / rows", "columns")),
    ("by_rows", "race_on_output", ZERO + threaded(ROWS, 16, "rows")),
    ("never_zeroed", "unwritten", threaded(COLUMNS.replace("= s;", "+= s;"), 16, "columns")),
    (
        "no_row_stride",
        "ignores_row_stride",
        threaded(COLUMNS.replace("row_stride", "columns"), 16, "columns"),
    ),
    ("no_step", "ignores_column_stride", threaded(COLUMNS.replace("column_stride", "1"), 16, "columns")),
    ("idle_threads", "serial", threaded("", 16, "columns") + "int64_t begin = 0, end = columns;" + COLUMNS),
]:
    headers = "#include <mutex>\n#include <vector>\n" * ("mutex" in body)
    source = f"{headers}{SIGNATURE} {{\n{body}\n}}"
    keep("column_squares_source", mistake, name, lambda source=source: source)
