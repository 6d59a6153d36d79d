// Checking that something fails, and with which words.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "base/error.h"

namespace planish::vision {

inline ::testing::AssertionResult refuses(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the message lacks \"" << words << "\": " << error.what();
  }
  return ::testing::AssertionFailure() << "it was accepted";
}

}  // namespace planish::vision
