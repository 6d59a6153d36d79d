// detect MODEL IMAGE: prints the objects in a picture.
#include <iostream>
#include <planish/planish.hpp>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: detect MODEL IMAGE\n";
    return 2;
  }
  try {
    const planish::Detector detector(planish::Model::open(argv[1]), {"conf=0.4", "tune=quick"});
    for (const planish::Detection& found : detector.detect_file(argv[2]))
      std::cout << found.label << ' ' << found.score << " at " << found.box[0] << ',' << found.box[1] << '\n';
  } catch (const planish::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
