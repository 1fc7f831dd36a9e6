#pragma once

// Pictures of a mask, a bias and their tiles. DrawOptions is declared in
// heed/detail/reference/draw/render.hpp, which this includes.

#include <iostream>
#include <string>

#include "heed/detail/reference/draw/entry.hpp"
#include "heed/dsl/error.hpp"

namespace heed {

/// Prints, for one head, which pairs the mask keeps, the bias, and the class of each tile. It takes
/// a pipeline, or stages alone with `options.tokens`. Its time and memory hardly grow with the
/// length. It allocates and fences, and throws as `run` does.
template <detail::ExecutionSpace Space, class Pipeline>
void draw(const Space& space, const Pipeline& pipeline, const DrawOptions& options = {},
          std::ostream& to = std::cout) {
  to << detail::picture_of(space, pipeline, options, detail::PictureFormat::terminal) << std::flush;
}

/// The picture that `draw` prints, as an SVG document.
template <detail::ExecutionSpace Space, class Pipeline>
[[nodiscard]] std::string to_svg(const Space& space, const Pipeline& pipeline,
                                 const DrawOptions& options = {}) {
  return detail::picture_of(space, pipeline, options, detail::PictureFormat::svg);
}

/// `draw` on the default instance of the first operand's execution space, or of the default
/// execution space if there is no operand.
template <class Pipeline>
void draw(const Pipeline& pipeline, const DrawOptions& options = {}, std::ostream& to = std::cout) {
  heed::draw(detail::default_instance<detail::FirstView<Pipeline>>(), pipeline, options, to);
}

/// `to_svg` on the instance that `draw` takes by default.
template <class Pipeline>
[[nodiscard]] std::string to_svg(const Pipeline& pipeline, const DrawOptions& options = {}) {
  return heed::to_svg(detail::default_instance<detail::FirstView<Pipeline>>(), pipeline, options);
}

}  // namespace heed
