// netbag.hpp's sources and sequence models, on the torch engine.

#include <cassert>
#include <cmath>
#include <netbag.hpp>

// Takes a folder to write in.
int main(int count, char **arguments) {
    assert(count > 1);
    const std::string folder = arguments[1], file = folder + "/model";
    {
        using netbag::sequence_model, netbag::source;
        source texts = source::from_texts({"one", "two", "three"});
        std::string options = R"({"network": {"type": "mlstm", "hidden_units": 8}, "steps": 3})";
        assert(texts.count() == 3 && texts.summary().find("texts") != std::string::npos);
        assert(sequence_model::plan(texts, options).find("peak_bytes") != std::string::npos);
        sequence_model::fit(texts, options).save(file);
        sequence_model model = sequence_model::load(file);
        assert(model.evaluate(texts).tokens == 14 && model.history().rows == 3);
        assert(model.embed(texts).values.size() == 3 * 8 && model.summary().find("mlstm") != std::string::npos);
        assert(model.generate(texts, R"({"max_length": 2})").text(2).size() <= 2);
        sequence_model third = sequence_model::fit(texts, R"({"first_member": 3, )" + options.substr(1));
        sequence_model two = model.grow(texts, 1), joined = sequence_model::merge({two, third});
        assert(joined.sizes().members == 3 && joined.evaluate(texts).loss == model.grow(texts, 2).evaluate(texts).loss);

        std::vector<uint32_t> ids = {1, 2};
        source pairs = source::from_pairs({{ids.data(), nullptr, 2, ids.data(), 2}});
        netbag::trainer trainer(2, 2, R"({"network": {"type": "transformer", "width": 8, "dropout": 0},
                                         "learn_rate": 0.02})");
        assert(std::abs(trainer.evaluate(pairs) - trainer.accumulate(pairs)) < 1e-5);
        for (int step = 0; step < 50; step++) trainer.step(pairs);
        assert(trainer.generate(pairs).tokens(0) == ids);

        for (auto open : {source::open_texts, source::open_pairs}) {
            try {
                open(R"({"path": "absent.jsonl", "cache": ")" + folder + "\"}", {});
                return 1;
            } catch (const netbag::error &failure) {
                assert(failure.status() == NETBAG_ERROR_IO);
            }
        }
    }
    assert(netbag::memory_usage().live_bytes == 0);
}
