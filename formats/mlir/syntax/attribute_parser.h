#pragma once

#include "formats/mlir/syntax/tree.h"

namespace isoform::formats::mlir {

/// The grammar of types, attributes and locations, the same for every dialect.
class AttributeParser {
 public:
  AttributeParser(Lexer lexer, Arena& arena) : lex_(lexer), arena_(arena) {}

  /// The items of an opaque attribute's body, such as `a = [0], b = 1` or `direction GT`.
  std::span<const Attr> fields();

 protected:
  /// Counts one level of nesting while it lives, and refuses too many.
  class Nested {
   public:
    explicit Nested(AttributeParser& parser);
    ~Nested() { --parser_.depth_; }

   private:
    AttributeParser& parser_;
  };

  TypeSyntax type();
  /// One type, or any number in parentheses.
  Types result_types();
  Signature signature();
  /// `typed` says whether a colon after a number or string belongs to it.
  Attr attribute(bool typed);
  /// `key = value`, where the value may be a chain of lists such as `[0] x [1]`.
  Attr keyed_attribute();
  Attr dictionary();
  /// In square brackets or parentheses. Operands in it may be followed by their types.
  Attr list();
  LocationSyntax optional_location();
  std::span<const Attr> keep(std::vector<Attr> items);
  std::string_view text_between(size_t begin, size_t end) const;

  /// Calls `item` for each of the comma-separated items up to `closer`, and takes that.
  template <class Item>
  void separated(std::string_view closer, Item&& item) {
    while (!lex_.accept(closer)) {
      item();
      if (!lex_.at(closer) && !lex_.accept(",")) {
        lex_.fail_expecting("',' or '" + std::string(closer) + "'");
      }
    }
  }

  Lexer lex_;
  Arena& arena_;

 private:
  TypeSyntax tensor_type(const Token& keyword);
  ir::Ints dimensions();
  Attr number();
  Attr list_item();
  Attr list_chain();
  Attr word_attribute();
  Attr opaque(Attr attr);

  int depth_ = 0;
};

/// Reads `(d0)[s0] -> (d0 + s0)`.
ir::AffineMap parse_map_body(Lexer& lexer);

}  // namespace isoform::formats::mlir
