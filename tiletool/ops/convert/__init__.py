"""Operations on each pixel by itself: palettes, levels, colour and masks."""
