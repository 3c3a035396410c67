#include "core/command_words.hpp"

#include "core/text.hpp"
#include "support/catch.hpp"

namespace gpuinfo {
namespace {

std::string masked(const std::string& command_line) {
  return join(without_secrets(words_of(command_line)), " ");
}

}  // namespace

TEST_CASE("a credential is masked wherever a command line has it", "[secrets]") {
  CHECK(masked("serve --api-key=abc --port 80") == "serve --api-key=*** --port 80");
  CHECK(masked("serve --api-key abc --port 80") == "serve --api-key *** --port 80");
  CHECK(masked("train --hf_token abc db.password=abc --apiKey=abc") ==
        "train --hf_token *** db.password=*** --apiKey=***");
  CHECK(masked("env AWS_SECRET_ACCESS_KEY=abc WANDB_API_KEY=abc x") ==
        "env AWS_SECRET_ACCESS_KEY=*** WANDB_API_KEY=*** x");
  CHECK(masked("x --db=postgres://ann:a@c@db.example/jobs") == "x --db=postgres://***@db.example/jobs");
  CHECK(masked("x https://a.example/f?v=1&sig=abc&b=2") == "x https://a.example/f?v=1&sig=***&b=2");
  CHECK(masked("wandb login --relogin abc") == "wandb login --relogin ***");
  CHECK(masked("x --api-key abcdefgh ijklmnop train.py") == "x --api-key *** *** train.py");
  CHECK(masked("curl --user=ann:abc -uann:abc") == "curl --user=*** -uann:***");
  CHECK(masked("x db://ann:a/c@h/d https://hooks.example/a/b") == "x db://***@h/d https://hooks.example/***");
  CHECK(masked("env HF_TOKEN_READ=abc x --authkey abc") == "env HF_TOKEN_READ=*** x --authkey ***");
  CHECK(without_secrets({"env", "DB_PASSWORD=a b"}).back() == "DB_PASSWORD=***");
  CHECK(without_secrets({"-c", "x --token \\\n abc --api-key\tabc"}).back() == "x --token \\\n *** --api-key\t***");
  CHECK(without_secrets({R"({"token": "a\"b"})"}).back() == R"({"token": "***"})");
  CHECK(masked("curl -u ann:abc") == "curl -u ***");
  CHECK(masked("x hf_" + std::string(34, 'a')) == "x ***");
  CHECK(without_secrets({"curl", "-H", "Authorization: Bearer abc"}).back() == "Authorization: ***");
  CHECK(without_secrets({"--password=two words"}).back() == "--password=***");
  CHECK(without_secrets({"sh", "-c", "TOKEN=abc x --password 'a b' --steps 3"}).back() ==
        "TOKEN=*** x --password '***' --steps 3");
  CHECK(without_secrets({R"({"api_key": "abc", "steps": 3})"}).back() == R"({"api_key": "***", "steps": 3})");
}

TEST_CASE("what only sounds like a credential is kept", "[secrets]") {
  for (const auto* line : {"x --max-tokens 512 --tokenizer gpt2", "x --eos-token </s>", "x --password-file /run/pw",
                           "x hf_cache_for_large_models", "python -u train.py", "x https://a.example/b@c",
                           "x --use-token --fast", "x --no-auth train.py", "x http://a.example:80/b@c"})
    CHECK(masked(line) == line);
}

TEST_CASE("of another process, only the program and its script are shown", "[secrets]") {
  const auto shown = [](const char* line) { return program_and_script(words_of(line)); };
  CHECK(shown("python3 -u train.py --data /home/ann/private") == "python3 train.py");
  CHECK(shown("/venv/bin/python -m vllm.api --api-key abc") == "/venv/bin/python -m vllm.api");
  CHECK(shown("torchrun --nproc-per-node 8 train.py abc") == "torchrun train.py");
  CHECK(shown("python -c print(1)") == "python");
  CHECK(shown("./miner abc") == "./miner");
  CHECK(program_and_script({"worker: --key abc"}) == "worker:");
  CHECK(program_and_script({}).empty());
}

TEST_CASE("a line of code loses its literal secrets, and nothing else", "[secrets]") {
  CHECK(code_without_secrets(R"(m = load("a/b", token="abc", n=1))") == R"(m = load("a/b", token="***", n=1))");
  CHECK(code_without_secrets("os.environ['HF_TOKEN'] = 'abc'") == "os.environ['HF_TOKEN'] = '***'");
  CHECK(code_without_secrets(R"(login("abc"))") == R"(login("***"))");
  CHECK(code_without_secrets(R"(get("db://ann:abc@h/d"))") == R"(get("db://***@h/d"))");
  for (const std::string harmless :
       {"key = self.k_proj(x)", "token = tokens[i]", R"(out = batch["key"] + cache['token'])", "m(x, password=given)"})
    CHECK(code_without_secrets(harmless) == harmless);
}

}  // namespace gpuinfo
