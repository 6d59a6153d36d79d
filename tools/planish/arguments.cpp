// Parses the command line. CLI11 is slow to compile, so only this file includes it.
#include <CLI/CLI.hpp>
#include <filesystem>

#include "import/onnx/graph_error.h"
#include "planish/commands.h"
#include "planish/console.h"

namespace planish::cli {
namespace {

using Strings = std::vector<std::string>;

struct Command {
  const char* name;
  const char* help;
  Action (*declare)(Grammar& grammar);
  bool takes_model = true;
};

constexpr std::array kCommands = {
    Command{"build", "Tune a model and save it as an engine", build_command},
    Command{"run", "Run a model on tensors from .npy files", run_command},
    Command{"bench", "Time one run, with the inputs already on the device", bench_command},
    Command{"detect", "Find objects in pictures", detect_command},
    Command{"eval", "Score a detector on labelled pictures", eval_command},
    Command{"verify", "Compare an engine with the plain references, and find where it goes wrong", verify_command},
    Command{"inspect", "Describe a model or an engine", inspect_command},
    Command{"simplify", "Write a smaller ONNX model that computes the same", simplify_command},
    Command{"edit", "Cut or change a model, and write it as ONNX", edit_command},
    Command{"view", "Draw a model or an engine, in the browser or to a file", view_command},
    Command{"doctor", "Check this machine, and say how to mend what is missing", doctor_command, false},
};

CLI::Option* add_option(CLI::App& command, const Flag& flag) {
  const Flag::Take take = flag.take;
  if (flag.kind == Flag::Kind::kSwitch)
    return command.add_flag_callback(
        flag.name, [take] { take(""); }, flag.help);
  if (flag.kind == Flag::Kind::kValue)
    return command.add_option_function<std::string>(flag.name, take, flag.help)->type_name(flag.value_name);
  const auto take_all = [take](const Strings& values) { std::ranges::for_each(values, take); };
  return command.add_option_function<Strings>(flag.name, take_all, flag.help)
      ->type_name(flag.value_name)
      ->allow_extra_args(!flag.name.starts_with('-'));
}

void add_options(CLI::App& command, const Grammar& grammar, const std::string& group) {
  for (const Flag& flag : grammar.flags()) {
    CLI::Option* option = add_option(command, flag)->required(flag.required)->group(group);
    if (!flag.excludes.empty()) option->excludes(flag.excludes);
  }
}

// In reverse, as CLI11 takes them. It would read a file or folder called "[a,b]" as a list of two, but not "./[a,b]".
Strings arguments_for_cli11(int argc, char** argv) {
  Strings arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& text = arguments.emplace_back(argv[i]);
    if (std::error_code error; text.starts_with('[') && text.ends_with(']') && std::filesystem::exists(text, error))
      text.insert(0, "./");
  }
  return arguments;
}

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || std::strchr("_./:=,+@-", letter); };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

// With those of the user's flags that decide the graph and its shapes.
std::string view_command_line(const CLI::App& command, const CommonFlags& common) {
  std::string line = "planish view " + for_shell((common.model.starts_with('-') ? "./" : "") + common.model);
  for (const char* flag : {"--weights", "--plugin", "--shape", "--input-type", "--input"})
    if (const CLI::Option* option = command.get_option_no_throw(flag))
      for (const std::string& value : option->results()) line += fmt::format(" {} {}", flag, for_shell(value));
  return line;
}

int report_bad_usage(const CLI::App& app, std::string_view problem) {
  const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
  print_error(fmt::format("{}\nFor the usage, run: planish {}--help", problem, command));
  return kBadUsage;
}

}  // namespace

int dispatch(int argc, char** argv) {
  CLI::App app("Compiles a model into an engine tuned for this machine's GPU or CPU, and runs it.", "planish");
  app.set_version_flag("--version", "planish " PLANISH_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(40);
  CommonFlags common;
  Grammar common_grammar;
  add_common_flags(common_grammar, common);

  std::map<std::string, Action> actions;
  std::string names;
  for (const Command& command : kCommands) {
    Grammar grammar;
    actions[command.name] = command.declare(grammar);
    CLI::App& subcommand = *app.add_subcommand(command.name, command.help);
    if (command.takes_model) add_options(subcommand, common_grammar, "Options of every command");
    add_options(subcommand, grammar, "Options");
    names += fmt::format("{}{}", names.empty() ? "" : &command == &kCommands.back() ? " or " : ", ", command.name);
  }
  app.footer(
      "`planish trtexec` and `planish onnx2trt` take the flags of TensorRT's programs.\nThe Python package adds "
      "`planish ray`, to detect and to serve on many machines.");

  try {
    app.parse(arguments_for_cli11(argc, argv));
    if (app.get_subcommands().empty()) throw CLI::RequiredError(fmt::format("A command ({})", names));
    return actions.at(app.get_subcommands().front()->get_name())(common);
  } catch (const CLI::Success& request) {
    std::ostringstream text;  // The help or the version.
    app.exit(request, text);
    print(text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    return report_bad_usage(app, error.what());
  } catch (const UsageError& error) {
    return report_bad_usage(app, error.what());
  } catch (const onnx::GraphError& error) {
    const CLI::App& command = *app.get_subcommands().front();
    if (command.get_name() == "view") throw;
    fail("{}\nTo see the graph with the fault marked, run: {}", error.what(), view_command_line(command, common));
  }
}

}  // namespace planish::cli
