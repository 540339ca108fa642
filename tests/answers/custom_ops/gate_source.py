from tests.answers.custom_ops.cpp_loops import threaded
from tests.answers.variants import PASSES, keep

START = "int64_t i = begin;\n"
VECTORS = """for (; i + Vec::size() <= end; i += Vec::size()) {
  Vec g = maximum(Vec::loadu(gate + i), Vec(0.0f));
  (g * g * Vec::loadu(up + i)).store(out + i);
}
"""
TAIL = "for (; i < end; i++) { float g = std::max(gate[i], 0.0f); out[i] = g * g * up[i]; }\n"
WHOLE = START + VECTORS + TAIL
COUNTED = """for (int64_t i = begin; i < end; i += Vec::size()) {
  int64_t c = std::min<int64_t>(Vec::size(), end - i);
  auto g = maximum(Vec::loadu(gate + i, c), Vec(0.0f));
  (g * g * Vec::loadu(up + i, c)).store(out + i, c);
}"""
BLOCKS = """for (int64_t i = 8 * begin; i < 8 * end; i += 8) {
  Vec g = maximum(Vec::loadu(gate + i), Vec(0.0f));
  g *= g; g *= Vec::loadu(up + i); g.store(out + i);
}"""
DEAD_LOADS = "for (int64_t j = begin; j + 8 <= end; j += 8) { Vec::loadu(gate + j); Vec::loadu(up + j); }"

for name, mistake, body in [
    ("counted", PASSES, threaded(COUNTED)),
    ("blocks", PASSES, threaded(BLOCKS, 4096, "n / 8") + "int64_t i = n - n % 8, end = n;" + TAIL),
    ("no_tail", "missed_tail", threaded(START + VECTORS)),
    ("other_tail", "wrong_tail", threaded(START + VECTORS + TAIL.replace("g * g", "g"))),
    ("shared_index", "race_on_variable", "int64_t i;" + threaded("i = begin;" + VECTORS + TAIL)),
    ("from_zero", "race_on_output", threaded("int64_t i = 0;" + VECTORS + TAIL)),
    ("overrun", "reads_outside", threaded(START + VECTORS.replace("i + Vec::size() <=", "i <"))),
    ("std_max_of_vectors", "does_not_compile", threaded(WHOLE.replace("maximum", "std::max"))),
    ("dead_loads", "not_vectorised", threaded(START + DEAD_LOADS + TAIL)),
    ("grain_of_one", "grain_too_small", threaded(WHOLE, 1)),
    ("no_relu", "no_relu", threaded(WHOLE.replace("0.0f", "-1e9f"))),
]:
    source = f"void squared_gate(const float* gate, const float* up, float* out, int64_t n) {{\n{body}\n}}"
    keep("gate_source", mistake, name, lambda source=source: source)
