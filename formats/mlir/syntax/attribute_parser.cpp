#include "formats/mlir/syntax/attribute_parser.h"

#include <algorithm>
#include <charconv>

#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::mlir {

const Attr* find(std::span<const Attr> attrs, std::initializer_list<std::string_view> keys) {
  const auto found = std::ranges::find_first_of(attrs, keys, {}, &Attr::key);
  return found == attrs.end() ? nullptr : &found->taken();
}

AttributeParser::Nested::Nested(AttributeParser& parser) : parser_(parser) {
  if (++parser.depth_ <= ir::kMaxNesting) return;
  parser.lex_.source().fail(parser.lex_.peek().at,
                            fmt::format("nesting is past the limit of {} levels", ir::kMaxNesting));
}

std::span<const Attr> AttributeParser::keep(std::vector<Attr> items) {
  return arena_.lists.emplace_back(std::move(items));
}

std::string_view AttributeParser::text_between(size_t begin, size_t end) const {
  return lex_.source().text().substr(begin, end - begin);
}

TypeSyntax AttributeParser::type() {
  const Nested nested(*this);
  if (!lex_.at(Token::Kind::Word) && !lex_.at(Token::Kind::Bang)) lex_.fail_expecting("a type");
  const Token name = lex_.take();
  if (name.text == "tensor") return tensor_type(name);

  TypeSyntax result{.text = name.text, .at = name.at};
  if (name.text == "tuple") {
    result.kind = TypeSyntax::Kind::Tuple;
    lex_.expect("<");
    separated(">", [&] { result.members.push_back(type()); });
  } else if (name.text == "complex" && lex_.accept("<")) {
    const TypeSyntax part = type();
    result.text = text_between(name.at, lex_.expect(">").at + 1);
    result.is_complex = part.kind == TypeSyntax::Kind::Scalar && !part.is_complex &&
                        ir::is_float(part.type.element) && !ir::is_narrow_float(part.type.element);
    if (result.is_complex) std::tie(result.kind, result.type) = std::tie(part.kind, part.type);
  } else if (lex_.at("<")) {
    result.text = text_between(name.at, lex_.skip_group());
  } else if (const auto alias = arena_.type_aliases.find(name.text);
             alias != arena_.type_aliases.end()) {
    result = alias->second;
    result.at = name.at;
  } else {
    result.is_index = name.text == "index";
    const std::string_view signless = name.text.substr(name.text.starts_with("si") ? 1 : 0);
    if (const auto element = ir::parse_element_type(result.is_index ? "i64" : signless)) {
      result.kind = TypeSyntax::Kind::Scalar;
      result.type.element = *element;
    }
  }
  return result;
}

TypeSyntax AttributeParser::tensor_type(const Token& keyword) {
  const size_t opening = lex_.expect("<").at;
  if (lex_.at("*")) {
    lex_.seek(opening);
    return {.text = text_between(keyword.at, lex_.skip_group()), .at = keyword.at};
  }
  ir::Ints shape = dimensions();
  TypeSyntax result = type();
  // The bounds of dynamic sizes are the one encoding that leaves a tensor dense.
  const bool is_encoded = lex_.accept(",") && !attribute(true).text.starts_with("#stablehlo.");
  const size_t end = lex_.expect(">").at + 1;
  if (result.kind == TypeSyntax::Kind::Unsupported) return result;
  const bool is_plain = result.kind == TypeSyntax::Kind::Scalar && !is_encoded;
  result.kind = is_plain ? TypeSyntax::Kind::Tensor : TypeSyntax::Kind::Unsupported;
  result.type.shape = std::move(shape);
  result.text = text_between(keyword.at, end);
  result.at = keyword.at;
  return result;
}

// Read by characters, since as tokens "0x4xf32" would start with a hexadecimal number.
ir::Ints AttributeParser::dimensions() {
  const std::string_view text = lex_.source().text();
  ir::Ints shape;
  while (lex_.at(Token::Kind::Number) || lex_.at("?")) {
    const size_t at = lex_.peek().at;
    int64_t size = kDynamic;
    size_t end = at + 1;
    if (!lex_.at("?")) {
      const auto parsed = std::from_chars(text.data() + at, text.data() + text.size(), size);
      if (parsed.ec != std::errc() || size > ir::kMaxElements) {
        lex_.source().fail(
            at, fmt::format("this size is past the limit of {} elements", ir::kMaxElements));
      }
      end = parsed.ptr - text.data();
    }
    if (std::ssize(shape) == ir::kMaxRank) {
      lex_.source().fail(at, fmt::format("the rank is past the limit of {}", ir::kMaxRank));
    }
    shape.push_back(size);
    lex_.seek(end);
    if (!lex_.peek().text.starts_with('x')) lex_.fail_expecting("'x' and an element type");
    lex_.seek(lex_.peek().at + 1);
  }
  return shape;
}

Types AttributeParser::result_types() {
  if (!lex_.accept("(")) return {type()};
  Types types;
  separated(")", [&] {
    types.push_back(type());
    if (lex_.at("{")) types.back().attrs = keep({dictionary()}).data();
  });
  return types;
}

Signature AttributeParser::signature() {
  if (!lex_.at("(")) lex_.fail_expecting("a function type");
  Types inputs = result_types();
  lex_.expect("->");
  return {std::move(inputs), result_types()};
}

Attr AttributeParser::attribute(bool typed) {
  const Nested nested(*this);
  const Token first = lex_.peek();
  Attr attr{.text = first.text, .at = first.at};
  if (lex_.at("[")) return list();
  if (lex_.at("{")) return dictionary();
  if (lex_.at("<")) return opaque(attr);
  if (lex_.at("(")) {
    attr.kind = Attr::Kind::Type;
    attr.signature = &arena_.signatures.emplace_back(signature());
    return attr;
  }
  switch (first.kind) {
    case Token::Kind::Word:
      return word_attribute();
    case Token::Kind::Bang:
      attr.kind = Attr::Kind::Type;
      attr.type = &arena_.types.emplace_back(type());
      return attr;
    case Token::Kind::Symbol:
      attr.kind = Attr::Kind::Symbol;
      attr.text = lex_.take().text.substr(1);
      return attr;
    case Token::Kind::Hash: {
      lex_.take();
      if (lex_.at("<")) return opaque(attr);
      const auto alias = arena_.attribute_aliases.find(first.text);
      if (alias != arena_.attribute_aliases.end()) return alias->second;
      attr.kind = Attr::Kind::Word;
      return attr;
    }
    case Token::Kind::String:
      attr.kind = Attr::Kind::String;
      lex_.take();
      break;
    default:
      attr = number();
  }
  if (typed && lex_.accept(":")) attr.type = &arena_.types.emplace_back(type());
  return attr;
}

Attr AttributeParser::number() {
  const size_t at = lex_.peek().at;
  const bool has_sign = lex_.accept("-");
  const Token digits = lex_.expect(Token::Kind::Number, has_sign ? "a number" : "an attribute");
  return {.kind = Attr::Kind::Number,
          .text = text_between(at, digits.at + digits.text.size()),
          .at = at};
}

Attr AttributeParser::opaque(Attr attr) {
  attr.kind = Attr::Kind::Opaque;
  attr.body = lex_.peek().at + 1;
  lex_.skip_group();
  return attr;
}

Attr AttributeParser::word_attribute() {
  Attr attr{.kind = Attr::Kind::Word, .text = lex_.peek().text, .at = lex_.peek().at};
  if (lex_.at("loc") && lex_.ahead().at("(")) {
    optional_location();
    return attr;
  }
  lex_.take();
  if (attr.text == "distinct" && lex_.at("[")) lex_.skip_group();
  if (!lex_.at("<")) return attr;

  if (attr.text == "affine_map") {
    lex_.take();
    attr.kind = Attr::Kind::Map;
    attr.map = &arena_.maps.emplace_back(parse_map_body(lex_));
    lex_.expect(">");
  } else if (attr.text == "array") {
    lex_.take();
    type();
    lex_.accept(":");
    std::vector<Attr> items;
    separated(">", [&] { items.push_back(attribute(false)); });
    attr.kind = Attr::Kind::List;
    attr.items = keep(std::move(items));
  } else if (attr.text == "dense" || attr.text == "dense_resource" || attr.text == "sparse") {
    const std::string_view first = lex_.ahead().peek().text;
    attr = opaque(attr);
    if (attr.text == "dense") attr.kind = Attr::Kind::Dense;
    if (attr.text == "dense_resource") {
      attr.kind = Attr::Kind::Resource;
      attr.text = first;
    }
    lex_.expect(":");
    // linalg's strides and dilations are often given as a vector, which no value may be.
    attr.type = &arena_.types.emplace_back(lex_.at("vector") ? tensor_type(lex_.take()) : type());
  } else {
    attr = opaque(attr);
  }
  return attr;
}

Attr AttributeParser::list_item() {
  const Token first = lex_.peek();
  if (first.kind == Token::Kind::Value) {
    return {.kind = Attr::Kind::Value, .text = lex_.take().text, .at = first.at};
  }
  if (first.kind != Token::Kind::Number && first.text != "-") return attribute(true);

  Attr item = number();
  if (!lex_.accept(":")) return item;
  if (lex_.at(Token::Kind::Word)) {
    item.type = &arena_.types.emplace_back(type());
    return item;
  }
  std::vector<Attr> range{item, number()};
  if (lex_.accept(":")) range.push_back(number());
  return {.kind = Attr::Kind::List, .at = first.at, .items = keep(std::move(range))};
}

Attr AttributeParser::list() {
  const Token opening = lex_.take();
  std::vector<Attr> items;
  separated(opening.text == "(" ? ")" : "]", [&] {
    items.push_back(list_item());
    if (items.back().kind != Attr::Kind::Value || !lex_.accept(":")) return;
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) lex_.expect(",");
      items[i].type = &arena_.types.emplace_back(type());
    }
  });
  return {.kind = Attr::Kind::List, .at = opening.at, .items = keep(std::move(items))};
}

Attr AttributeParser::list_chain() {
  const Attr first = attribute(false);
  if (first.kind != Attr::Kind::List || !lex_.accept("x")) return first;
  std::vector<Attr> lists{first, attribute(false)};
  if (lex_.accept("->")) lists.push_back(attribute(false));
  return {.kind = Attr::Kind::List, .at = first.at, .items = keep(std::move(lists))};
}

Attr AttributeParser::keyed_attribute() {
  const std::string_view key = lex_.take().text;
  lex_.expect("=");
  Attr attr = list_chain();
  attr.key = key;
  return attr;
}

Attr AttributeParser::dictionary() {
  const size_t at = lex_.expect("{").at;
  std::vector<Attr> items;
  separated("}", [&] {
    const Token key =
        lex_.at(Token::Kind::String) ? lex_.take() : lex_.expect(Token::Kind::Word, "a name");
    // The short form of linalg.map puts an op's own attributes after its name.
    const bool has_value = lex_.accept("=") || lex_.at("{") || lex_.accept(":");
    Attr& item = items.emplace_back(has_value ? attribute(true) : Attr{.at = key.at});
    item.key = key.kind == Token::Kind::String ? key.text.substr(1, key.text.size() - 2) : key.text;
    item.entry = text_between(key.at, lex_.end_of_taken());
  });
  return {.kind = Attr::Kind::Dict, .at = at, .items = keep(std::move(items))};
}

std::span<const Attr> AttributeParser::fields() {
  std::vector<Attr> items;
  while (!lex_.at(">")) {
    const bool has_key = lex_.at(Token::Kind::Word) && lex_.ahead().at("=");
    items.push_back(has_key ? keyed_attribute() : list_chain());
    lex_.accept(",");
  }
  return keep(std::move(items));
}

LocationSyntax AttributeParser::optional_location() {
  LocationSyntax location;
  if (!lex_.accept("loc")) return location;
  if (!lex_.at("(")) lex_.fail_expecting("'('");
  Lexer inside = lex_.ahead();
  if (inside.at(Token::Kind::String) && !inside.ahead().at(":")) location.name = inside.peek().text;
  const size_t end = lex_.skip_group();
  location.text = text_between(inside.peek().at, end - 1);
  while (inside.peek().at < end) {
    const Token token = inside.take();
    if (token.kind == Token::Kind::Hash) location.aliases.push_back(token.text);
    if (token.kind == Token::Kind::String && inside.accept(":")) {
      location.file = token.text;
      location.line = inside.peek().text;
      break;
    }
  }
  return location;
}

}  // namespace isoform::formats::mlir
