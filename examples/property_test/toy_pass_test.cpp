// The same with GoogleTest: a toy pass takes a logical shift for an arithmetic one.

#include <gtest/gtest.h>
#include <isoform/properties.h>

#include <iostream>
#include <regex>

namespace {

namespace properties = isoform::properties;

std::optional<std::string> shifts_are_alike(const properties::Case& given) {
  const auto after = isoform::Program::parse(std::regex_replace(
      given.program.text(), std::regex("shift_right_arithmetic"), "shift_right_logical"));
  return properties::mismatch(after.interpret(given.arguments),
                              given.program.interpret(given.arguments));
}

TEST(ToyPass, HasAFaultThatIsFoundAndShrunk) {
  const properties::Outcome outcome =
      properties::check(shifts_are_alike, {.types = {isoform::ElementType::I32}});
  ASSERT_FALSE(
      outcome.passed());  // Your own test says: EXPECT_TRUE(outcome.passed()) << outcome.message;
  std::cout << outcome.message << '\n';
  for (const isoform::Array& argument : outcome.failure->arguments)
    EXPECT_LE(argument.type().count(), 8);
}

}  // namespace
